;;; lockstep-rewind.el --- Go back to an earlier prompt, or fork  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Both make a new session, and leave the original as it is.

;;; Code:

(require 'lockstep-input)
(require 'lockstep-review)

;;;###autoload (autoload 'lockstep-fork "lockstep" nil t)
(defun lockstep-fork ()
  "Go on in a copy of this session.  The files stay as they are."
  (interactive)
  (let* ((session (lockstep--current-session))
         (server (lockstep--session-server session)))
    (lockstep--show-chat server)
    (lockstep--switch-session server (plist-get (lockstep--session-call session :session/fork) :sessionId))
    (message "This is a fork; the original is unchanged")))

(defun lockstep--turn-at-point ()
  "Return the turn that point is in, if this is a chat."
  (when (derived-mode-p 'lockstep-chat-mode)
    (cl-loop for node = (ewoc-locate lockstep--ewoc) then (ewoc-prev lockstep--ewoc node)
             while node
             when (eq (lockstep--block-kind (ewoc-data node)) 'user)
             return (plist-get (lockstep--block-data (ewoc-data node)) :turnId))))

(defun lockstep--read-turn (session)
  "Ask for a prompt of SESSION, and return its turn."
  (let ((choices (reverse (seq-map-indexed
                           (lambda (prompt index)
                             (let ((files (plist-get prompt :files)))
                               (cons (concat (format "%d. %s" (1+ index)
                                                     (lockstep--one-line (plist-get prompt :text) 60))
                                             (and (> files 0) (format "  (%s)" (lockstep--counted files "file"))))
                                     (plist-get prompt :turnId))))
                           (plist-get (lockstep--session-call session :session/prompts) :prompts)))))
    (unless choices (user-error "This session has no prompts yet"))
    (let ((default (car (or (rassoc (lockstep--turn-at-point) choices) (car choices)))))
      (lockstep--choose (format-prompt "Rewind to before" default) choices nil default))))

(defun lockstep--take-back-rewind (server id result)
  "Return to the session ID of SERVER, as it was before the rewind with RESULT."
  (let ((redone (unless (seq-empty-p (plist-get result :files))
                  (lockstep--call server :session/redo (list :sessionId id)))))
    (lockstep--switch-session server id)
    (message "The rewind is taken back.  %s" (if redone (lockstep--undo-summary "Redid" redone) ""))))

;;;###autoload (autoload 'lockstep-rewind "lockstep" nil t)
(defun lockstep-rewind (turn)
  "Take the files and the conversation back to before TURN, after a preview.
Your own edits are kept.  Its prompt comes back for you to edit and send,
and \\[lockstep-redo] takes the rewind back."
  (interactive (list (lockstep--read-turn (lockstep--current-session))))
  (let* ((session (lockstep--current-session))
         (server (lockstep--session-server session))
         (preview (lockstep--session-call session :session/rewind :turnId turn :dryRun t)))
    (when (lockstep--confirm-preview
           server (format "Back to before: %s\n" (lockstep--one-line (map-nested-elt preview '(:prompt :text))))
           preview "Rewind the conversation and the files? ")
      (let* ((result (lockstep--session-call session :session/rewind :turnId turn))
             (prompt (plist-get result :prompt)))
        (lockstep--show-chat server)
        (lockstep--switch-session server (plist-get result :sessionId))
        (push (lambda () (lockstep--take-back-rewind server (lockstep--session-id session) result))
              (lockstep--server-redos server))
        (lockstep--show-input server nil)
        (lockstep--hand-back (list (cons (plist-get prompt :text)
                                         (mapcar #'lockstep--item-attachment (plist-get prompt :context)))))
        (goto-char (point-max))
        (lockstep--notice server (if (seq-empty-p (plist-get result :conflicts)) "info" "warning")
                          (concat "Rewound.  " (lockstep--undo-summary "Undid" result)
                                  (substitute-command-keys "\n\\[lockstep-redo] takes this back.")))))))

(provide 'lockstep-rewind)
;;; lockstep-rewind.el ends here
