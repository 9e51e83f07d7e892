;;; lockstep-driver.el --- Let a test drive a batch Emacs  -*- lexical-binding: t; -*-

;;; Commentary:

;; Reads a form from each line of standard input, and prints its value as
;; a line of JSON.  Between two forms Emacs handles no messages, so a test
;; decides exactly when they arrive.

;;; Code:

(require 'json)
(require 'lockstep)

(defun lockstep-driver-keys (keys)
  "Press KEYS, a key sequence, in the selected window."
  (set-buffer (window-buffer))
  (execute-kbd-macro keys))

(defun lockstep-driver-wait (predicate)
  "Handle messages until PREDICATE gives non-nil, and return that."
  (let ((deadline (+ (float-time) 60)) value)
    (while (not (setq value (funcall predicate)))
      (when (> (float-time) deadline)
        (error "Timed out; the chat is:\n%s" (lockstep-driver-text 'lockstep-chat-mode)))
      (accept-process-output nil 0.02))
    value))

(defun lockstep-driver-text (mode)
  "Return the text of the project's buffer in MODE, if there is one."
  (if-let* ((buffer (lockstep--find-buffer (car lockstep--servers) mode)))
      (with-current-buffer buffer (buffer-substring-no-properties (point-min) (point-max)))
    ""))

(defun lockstep-driver-idle-p ()
  "Return non-nil if the session is loaded and no turn is running."
  (let ((session (lockstep--server-session (car lockstep--servers))))
    (and session (lockstep--session-live-p session) (not (lockstep--session-turn session)))))

(defun lockstep-driver-marks ()
  "Return what is shown for each mark in the selected window."
  (with-current-buffer (window-buffer)
    (mapconcat (lambda (mark)
                 (concat (overlay-get mark 'before-string) ">"
                         (buffer-substring (overlay-start mark) (overlay-end mark))))
               (lockstep--mark-overlays) "|")))

(defun lockstep-driver-shown-rewrite ()
  "Return what is beneath the text of a rewrite in the selected window."
  (with-current-buffer (window-buffer)
    (mapconcat (lambda (overlay) (overlay-get overlay 'after-string))
               (overlays-in (point-min) (point-max)) "")))

(defun lockstep-driver-call (method &rest params)
  "Return the server's result for METHOD with PARAMS."
  (lockstep--call (lockstep--current-server) method params))

(defun lockstep-driver-digest ()
  "Return what the server believes of the current buffer's file."
  (lockstep-driver-call :document/digest :uri (lockstep--uri buffer-file-name)))

(defun lockstep-driver-identifier ()
  "Return the URI and version by which the server knows the current buffer."
  (lockstep--sync-all)
  (let ((document (car lockstep--documents)))
    (list :uri (lockstep--document-uri document) :version (lockstep--document-version document))))

(defun lockstep-driver-ask (method params)
  "Return the answer that the server would get to METHOD with PARAMS."
  (lockstep--on-request (car lockstep--servers) method params))

(defun lockstep-driver-await (method params &optional meanwhile)
  "Return the answer to METHOD with PARAMS, once there is one.
Call MEANWHILE as soon as the work has begun."
  (let ((answer (lockstep-driver-ask method params)))
    (when meanwhile (funcall meanwhile))
    (lockstep-driver-wait (lambda ()
                            (when (lockstep--later-p answer) (setq answer (funcall (lockstep--later-retry answer))))
                            (not (lockstep--later-p answer))))
    answer))

(defun lockstep-driver-edit (&rest parts)
  "Return the answer to a workspace edit with PARTS.
Each is (IDENTIFIER LINE START END TEXT)."
  (lockstep-driver-ask
   'workspace/applyEdit
   `(:edit (:documentChanges
            ,(vconcat (mapcar (pcase-lambda (`(,identifier ,line ,start ,end ,text))
                                `(:textDocument ,identifier
                                  :edits [(:range (:start (:line ,line :character ,start)
                                                   :end (:line ,line :character ,end))
                                           :newText ,text)]))
                              parts))))))

(defun lockstep-driver-question-seen-p ()
  "Return non-nil once the chat takes a single key for an answer."
  (lockstep--with-chat (car lockstep--servers) (ignore-errors (lockstep--require-seen) t)))

(defun lockstep-driver-type-as-edit-arrives (text)
  "Type TEXT when the next edit has left the server, but is not yet handled."
  (letrec ((type (lambda (_server method _params)
                   (when (eq method 'workspace/applyEdit)
                     (advice-remove 'lockstep--on-request type)
                     (with-current-buffer (window-buffer) (insert text))))))
    (advice-add 'lockstep--on-request :before type)))

(defun lockstep-driver-set-up ()
  "Do what a user's init file would."
  (setq make-backup-files nil
        message-log-max t)
  (transient-mark-mode)
  (global-set-key (kbd "C-c l") 'lockstep-command-map))

(defun lockstep-driver-reply (line)
  "Return the line that answers LINE, an encoded form."
  (let* ((form (read (decode-coding-string (base64-decode-string line) 'utf-8-unix)))
         (reply (condition-case problem
                    (progn (set-buffer (window-buffer)) (list :value (eval form t)))
                  (error (list :error (error-message-string problem))))))
    (concat (base64-encode-string (encode-coding-string (json-encode reply) 'utf-8-unix) t) "\n")))

(defun lockstep-driver-serve ()
  "Evaluate forms until the input ends."
  (lockstep-driver-set-up)
  (set-frame-size nil 200 60)
  (while t
    (send-string-to-terminal
     (lockstep-driver-reply (condition-case nil (read-from-minibuffer "") (error (kill-emacs 0)))))))

(provide 'lockstep-driver)
;;; lockstep-driver.el ends here
