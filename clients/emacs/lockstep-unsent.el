;;; lockstep-unsent.el --- Keep prompts across a restart  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Each session's unsent and queued prompts, and the history of those
;; that were sent.  A prompt is (TEXT . ATTACHMENTS).

;;; Code:

(require 'lockstep-attachments)

(defcustom lockstep-state-directory (locate-user-emacs-file "lockstep/")
  "Where unsent prompts and the prompt history are kept, or nil for nowhere."
  :type '(choice directory (const nil)) :risky t :group 'lockstep)

(defvar lockstep-prompt-history nil
  "The prompts that were sent, newest first.")

(cl-defstruct (lockstep--unsent (:constructor lockstep--make-unsent) (:copier nil))
  "What is not yet sent to a session."
  server
  (id nil :documentation "That of the session, or nil for the next new one.")
  prompt
  (queue nil :documentation "The prompts to send when the turn ends.")
  (saved nil :documentation "What its file holds."))

(defun lockstep--state-file (name)
  "Return the file NAME in `lockstep-state-directory', if there is one.
Each format has a folder, so that no release misreads or overwrites the
files of another."
  (when-let* ((folder (default-value 'lockstep-state-directory)))
    (expand-file-name name (expand-file-name "v1" folder))))

(defun lockstep--read-state (name)
  "Return the list in the state file NAME, or nil if that is missing or damaged."
  (with-temp-buffer
    (ignore-errors
      (let ((coding-system-for-read 'utf-8-emacs-unix))
        (insert-file-contents (lockstep--state-file name)))
      (let ((value (read (current-buffer))))
        (and (proper-list-p value) value)))))

(defun lockstep--write-state (name value)
  "Keep VALUE in the state file NAME, which only the user can read."
  (when-let* ((file (lockstep--state-file name)))
    (with-demoted-errors "Lockstep cannot keep your prompts: %S"
      (if (null value) (delete-file file)
        (with-file-modes #o700 (make-directory (file-name-directory file) t))
        (let ((coding-system-for-write 'utf-8-emacs-unix) (write-region-inhibit-fsync t)
              (print-length nil) (print-level nil) (create-lockfiles nil)
              (new (make-temp-file file)))
          (write-region (prin1-to-string value) nil new nil 'silent)
          (rename-file new file t))))))

(defun lockstep--saved-history ()
  "Return the history as its file has it."
  (seq-filter #'stringp (lockstep--read-state "history.eld")))

(defun lockstep--load-history ()
  "Read the saved prompt history, unless there is one already."
  (unless lockstep-prompt-history
    (setq lockstep-prompt-history (lockstep--saved-history))))

(defun lockstep--remember-prompt (text)
  "Add TEXT to the prompt history, after what any other Emacs has added."
  (let ((saved (lockstep--saved-history)))
    (setq lockstep-prompt-history
          (append saved (seq-difference lockstep-prompt-history (and saved (cons text saved))))))
  (add-to-history 'lockstep-prompt-history (substring-no-properties text))
  (lockstep--write-state "history.eld" lockstep-prompt-history))

(defun lockstep--join-prompts (list)
  "Return one prompt with the text and attachments of all in LIST."
  (cons (string-join (remove "" (mapcar #'car list)) "\n")
        (seq-uniq (seq-mapcat #'cdr list))))

(defun lockstep--unsent-file-name (server id)
  "Return the name of the state file for the session ID of SERVER."
  (concat "draft-" (sha1 (format "%s %s" (lockstep--server-root server) id)) ".eld"))

(defun lockstep--has-unsent-p (server id)
  "Return non-nil if an unsent prompt is kept for the session ID of SERVER."
  (when-let* ((file (lockstep--state-file (lockstep--unsent-file-name server id))))
    (file-exists-p file)))

(defun lockstep--unsent-of (server id)
  "Return what is unsent for the session ID of SERVER."
  (or (gethash id (lockstep--server-unsent server))
      (let ((saved (lockstep--read-state (lockstep--unsent-file-name server id))))
        (puthash id (lockstep--make-unsent
                     :server server :id id :saved saved
                     :prompt (if (stringp (car saved))
                                 (cons (car saved)
                                       (mapcar #'lockstep--item-attachment (seq-filter #'consp (cdr saved))))
                               (list "")))
                 (lockstep--server-unsent server)))))

(defun lockstep--save-unsent (unsent)
  "Write UNSENT to its file.  After a restart, its queue is part of its prompt."
  (pcase-let* ((`(,text . ,attachments)
                (lockstep--join-prompts (append (lockstep--unsent-queue unsent)
                                                (list (lockstep--unsent-prompt unsent)))))
               (value (unless (string-empty-p text)
                        (cons text (mapcar #'lockstep--attachment-context attachments)))))
    (unless (equal value (cl-shiftf (lockstep--unsent-saved unsent) value))
      (lockstep--write-state (lockstep--unsent-file-name (lockstep--unsent-server unsent) (lockstep--unsent-id unsent))
                             value))))

(provide 'lockstep-unsent)
;;; lockstep-unsent.el ends here
