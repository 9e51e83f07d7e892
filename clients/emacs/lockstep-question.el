;;; lockstep-question.el --- Answer the agent's questions  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; A question is a block of the chat.  Like an approval, it never takes
;; the keyboard.

;;; Code:

(require 'lockstep-approval)

(defun lockstep--question-text (data)
  "Return the question in DATA, and who asks it."
  (concat (when-let* ((source (plist-get data :source))) (concat source " asks: "))
          (plist-get data :question)))

(defun lockstep--send-answer (data answer)
  "Answer the question in DATA with ANSWER, or skip it if that is nil."
  (let ((session (lockstep--current-session)))
    (lockstep--send-response session (lambda () (member data (lockstep--session-questions session)))
                             :question/respond :questionId (plist-get data :questionId)
                             :answer (and answer (lockstep--unicode answer)))))

(defun lockstep--read-answer (data)
  "Read an answer to the question in DATA, and send it."
  (let* ((options (append (plist-get data :options) nil))
         (prompt (format "%s (empty skips) " (lockstep--one-line (lockstep--question-text data) 60))))
    (lockstep--send-answer
     data (if options
              ;; A space must be a space, for an answer of the user's own.
              (let ((minibuffer-local-completion-map (copy-keymap minibuffer-local-completion-map)))
                (dolist (key '(" " "?")) (define-key minibuffer-local-completion-map key nil))
                (completing-read prompt options))
            (read-string prompt)))))

(defun lockstep--answer-buttons (data)
  "Return a line with a button for each way to answer the question in DATA."
  (cl-flet ((sends (label answer)
              (concat (lockstep--button (lockstep--plain label)
                                        (lambda () (lockstep--require-seen) (lockstep--send-answer data answer)))
                      "\n")))
    (concat (mapconcat (lambda (option) (sends option option)) (plist-get data :options) "")
            (lockstep--button "Write an answer" (lambda () (lockstep--read-answer data))) "  "
            (sends "Skip" nil))))

(cl-defmethod lockstep--render ((_kind (eql 'question)) block)
  "Return the question in BLOCK, with its buttons or its answer."
  (let* ((data (lockstep--block-data block))
         (result (lockstep--block-result block))
         (face (if result 'shadow 'warning)))
    (lockstep--indent
     (lockstep--face face (lockstep--glyph "┃ " "? "))
     (concat (lockstep--face face (lockstep--lines (lockstep--plain (lockstep--question-text data))))
             (if result
                 (lockstep--lines (pcase (plist-get result :outcome)
                                    ("skipped" "(skipped)")
                                    ("prompted" "(answered by prompt)")
                                    ("cancelled" "(withdrawn)")
                                    (_ (lockstep--plain (plist-get result :answer)))))
               (lockstep--answer-buttons data))))))

(defun lockstep--question-follow-event (session event)
  "Show or settle a question of SESSION, if that is what EVENT is about."
  (let* ((data (plist-get event :data))
         (key (cons 'question (plist-get data :questionId)))
         (live (lockstep--session-live-p session)))
    (pcase (plist-get event :type)
      ("question.asked"
       (lockstep--with-chat (lockstep--session-server session)
         (when live
           (setq lockstep--question-time (float-time))
           (lockstep--display-aside))
         (let ((node (lockstep--chat-add key :kind 'question :data data)))
           (when live (lockstep--reveal node))))
       (when live
         (lockstep--message "Lockstep has a question (%s)" (substitute-command-keys "\\[lockstep-answer]"))))
      ("question.resolved"
       (lockstep--with-chat (lockstep--session-server session)
         (lockstep--chat-settle key data))))))

(add-hook 'lockstep--event-functions #'lockstep--question-follow-event)

;;;###autoload (autoload 'lockstep-answer "lockstep" nil t)
(defun lockstep-answer ()
  "Answer the server's own question, or else the pending approval or question.
If this session has none, turn to one that is waiting."
  (interactive)
  (let ((server (lockstep--current-server)))
    (if (lockstep--server-offer server) (lockstep--answer-offer server) (lockstep--answer-agent server))))

(defun lockstep--answer-agent (server)
  "Answer the pending approval or question of a session of SERVER.
If that takes the chat to a draft, come back afterwards, even from a quit."
  (let* ((own (lockstep--server-session server))
         (waiting (unless (and own (or (lockstep--session-approvals own) (lockstep--session-questions own)))
                    (car (lockstep--others-in-state server "waiting")))))
    (when waiting
      (lockstep--show-chat server)
      (lockstep--switch-session server waiting))
    (unwind-protect
        (let* ((session (lockstep--current-session))
               (question (car (lockstep--session-questions session))))
          (if (or (lockstep--session-approvals session) (not question))
              (lockstep--choose-decision)
            (lockstep--show-chat server)
            (lockstep--read-answer question)))
      (when (lockstep--draft-p server waiting)
        (lockstep--switch-session server (and own (lockstep--session-id own)))))))

(provide 'lockstep-question)
;;; lockstep-question.el ends here
