;;; lockstep-lsp.el --- Talk to the language servers of Eglot and lsp-mode  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The little that differs between the two packages.  Neither is loaded
;; from here: a buffer that has a language server has loaded its own.

;;; Code:

(require 'lockstep-sync)

(declare-function eglot--capabilities "ext:eglot")
(declare-function eglot--major-modes "ext:eglot")
(declare-function eglot--signal-textDocument/didChange "ext:eglot")
(declare-function eglot-current-server "ext:eglot")
(declare-function lsp--flush-delayed-changes "ext:lsp-mode")
(declare-function lsp-notify "ext:lsp-mode")
(declare-function lsp-request-async "ext:lsp-mode")
(declare-function lsp-workspaces "ext:lsp-mode")

(defun lockstep--eglot ()
  "Return Eglot's connection for the current buffer, if it has one."
  (and (bound-and-true-p eglot--managed-mode) (eglot-current-server)))

(defun lockstep--language-server ()
  "Return what stands for the current buffer's language server, if it has one."
  (or (lockstep--eglot) (and (bound-and-true-p lsp-managed-mode) (car (lsp-workspaces)))))

(defun lockstep--lsp-modes ()
  "Return the major modes that the current buffer's language server is for."
  (cons major-mode (and (lockstep--eglot) (fboundp 'eglot--major-modes)
                        (eglot--major-modes (lockstep--eglot)))))

(defun lockstep--lsp-encoding ()
  "Return the encoding of positions for this buffer's language server."
  (or (and (lockstep--eglot) (plist-get (eglot--capabilities (lockstep--eglot)) :positionEncoding))
      "utf-16"))

(defun lockstep--lsp-flush ()
  "Send the current buffer's language server any change that it lacks."
  (if (lockstep--eglot) (eglot--signal-textDocument/didChange) (lsp--flush-delayed-changes)))

(defun lockstep--as-plists (value)
  "Return VALUE, which is lsp-mode's JSON, in the form that Eglot has."
  (cond ((hash-table-p value)
         (cl-loop for key being the hash-keys of value using (hash-values member)
                  append (list (intern (concat ":" key)) (lockstep--as-plists member))))
        ((or (vectorp value) (and (consp value) (not (keywordp (car value)))))
         (vconcat (mapcar #'lockstep--as-plists value)))
        (t value)))

(defun lockstep--lsp-notifier ()
  "Return a function to send this buffer's language server a method and params."
  (let ((eglot (lockstep--eglot)) (buffer (current-buffer)))
    (lambda (method params)
      (if eglot (jsonrpc-notify eglot method params)
        (with-current-buffer buffer (lsp-notify (substring (symbol-name method) 1) params))))))

(defun lockstep--lsp-request (method params on-result on-error)
  "Send this buffer's language server the request METHOD with PARAMS.
Call ON-RESULT with the result, or ON-ERROR with a message."
  (let ((fail (lambda (error) (funcall on-error (plist-get (lockstep--as-plists error) :message)))))
    (if-let* ((eglot (lockstep--eglot)))
        (jsonrpc-async-request eglot method params :timeout nil :success-fn on-result :error-fn fail)
      (lsp-request-async (substring (symbol-name method) 1) params
                         (lambda (result)
                           (unless (eq result :error) (funcall on-result (lockstep--as-plists result))))
                         :mode 'detached :error-handler fail))))

(provide 'lockstep-lsp)
;;; lockstep-lsp.el ends here
