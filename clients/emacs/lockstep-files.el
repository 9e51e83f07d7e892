;;; lockstep-files.el --- Save, reload and follow files for the server  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The requests that keep a buffer in step with its file.  The server sends
;; each only once, so one that would disturb the user waits here.

;;; Code:

(require 'lockstep-edit)

;;;; Saving and reloading

(defun lockstep--save-verbatim ()
  "Save the current buffer, with none of the hooks that might reformat it."
  ;; An ASCII file that has gained other characters, which the server takes for UTF-8.
  (when (eq (coding-system-type (or buffer-file-coding-system 'undecided)) 'undecided)
    (set-buffer-file-coding-system 'utf-8 nil t))
  (let ((before-save-hook nil)
        (after-save-hook '(lockstep--after-save))
        (write-contents-functions nil)
        (write-file-functions nil)
        (require-final-newline nil)
        (save-silently t))
    (save-window-excursion (basic-save-buffer))))

(defun lockstep--save (server identifier)
  "Answer the request of SERVER to save the document in IDENTIFIER.
That moves no text, so it waits only for a half-composed character or Tramp."
  (or (ignore-errors
        (lockstep--unattended
          (with-current-buffer (lockstep--document-buffer (lockstep--document-at server identifier))
            (if-let* ((reason (if-let* ((hold (lockstep--input-method-hold))) (lockstep--hold-reason hold)
                                (lockstep--network-busy server))))
                (lockstep--later (lambda () (lockstep--save server identifier)) reason)
              (lockstep--save-verbatim)
              (unless (buffer-modified-p) (list :saved t))))))
      (list :saved :json-false)))

(cl-defmethod lockstep--on-request (server (_method (eql 'document/save)) params)
  "Save the document of SERVER that PARAMS name, if it is at that version."
  (lockstep--save server params))

(defun lockstep--revert ()
  "Read the current buffer's file again, as one undo step."
  (undo-boundary)
  (let ((read-only buffer-read-only)
        (deactivate-mark nil)
        (inhibit-message t))
    (revert-buffer t t t)
    (setq buffer-read-only read-only))
  (undo-boundary))

(defun lockstep--reload (server identifier since)
  "Answer the request of SERVER, made at the time SINCE, to reread IDENTIFIER."
  (ignore-errors
    (lockstep--unattended
      (let ((document (lockstep--document-at server identifier)))
        (with-current-buffer (lockstep--document-buffer document)
          (unless (buffer-modified-p)
            (if-let* ((reason (or (lockstep--network-busy server)
                                  (lockstep--busy `((,(current-buffer) (1 ,(1+ (buffer-size)))))
                                                  (- (float-time) since)))))
                ;; The buffer is still behind its file when the server tires of waiting.
                (lockstep--later (lambda () (lockstep--reload server identifier since)) reason t)
              (lockstep--revert)
              (lockstep--sync-document document t)
              nil)))))))

(cl-defmethod lockstep--on-request (server (_method (eql 'document/reload)) params)
  "Reread the document of SERVER that PARAMS name, if it is clean at that version."
  (lockstep--reload server params (float-time)))

;;;; Moves

(defun lockstep--set-aside (server)
  "Make the current buffer visit no file, since a move has replaced its file.
It keeps its text, and the user of SERVER is told where that is."
  (let ((name (file-name-nondirectory buffer-file-name))
        (modified (buffer-modified-p)))
    (set-visited-file-name nil t)
    (rename-buffer (format "%s (replaced)" name) t)
    (when modified
      (setq buffer-offer-save t)
      (when auto-save-default (auto-save-mode)))
    (lockstep--notice server (if modified "warning" "info")
                      (format "Another file was moved to %s.  Its earlier text is in the buffer %s."
                              name (buffer-name)))))

(defun lockstep--same-as-file-p ()
  "Return non-nil if the current buffer has the text of its file."
  (let ((file buffer-file-name)
        (coding-system-for-read buffer-file-coding-system)
        (hash (buffer-hash)))
    (with-temp-buffer
      (ignore-errors (insert-file-contents file))
      (equal hash (buffer-hash)))))

(defun lockstep--follow-move (server file)
  "Make the current buffer, of SERVER, visit FILE and keep all else."
  (let ((buffer (current-buffer))
        (true-name (abbreviate-file-name (file-truename file)))
        (read-only buffer-read-only)
        (change-major-mode-with-file-name nil))
    (dolist (other (buffer-list))
      (when (and (not (eq other buffer)) (buffer-file-name other)
                 (equal true-name (buffer-local-value 'buffer-file-truename other)))
        (with-current-buffer other (lockstep--set-aside server))))
    (set-visited-file-name file t t)
    (setq buffer-read-only read-only)
    ;; Otherwise the old time stands, so that Emacs asks before it overwrites a newer file.
    (when (lockstep--same-as-file-p)
      (set-visited-file-modtime))))

(defun lockstep--move (server params)
  "Have a buffer follow the move in PARAMS, tell SERVER, and return the answer."
  (lockstep--unattended
    (lockstep--sync server)
    (let* ((document (lockstep--find-document server (plist-get params :oldUri)))
           (file (lockstep--file (plist-get params :newUri) server))
           (moved (and document file
                       (with-current-buffer (lockstep--document-buffer document)
                         (ignore-errors (lockstep--follow-move server file))
                         (not (equal buffer-file-name (lockstep--document-file document)))))))
      (lockstep--sync-all)
      (list :moved (or moved :json-false)))))

(cl-defmethod lockstep--on-request (server (method (eql 'document/moved)) params)
  "Answer the request METHOD of SERVER, about the move in PARAMS."
  (if-let* ((reason (lockstep--network-busy server)))
      ;; The buffer must still follow if the server tires of waiting.
      (lockstep--later (lambda () (lockstep--on-request server method params)) reason t)
    (lockstep--move server params)))

(provide 'lockstep-files)
;;; lockstep-files.el ends here
