;;; lockstep-background.el --- Follow drafts and sub-agents  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Drafts and sub-agents work beside the session that the chat shows.  This
;; file keeps what the server last listed of them, and their last step.

;;; Code:

(require 'lockstep-session)

(defvar lockstep--listed-functions nil
  "Functions called with a server and each fresh result of `session/list'.")

(defvar lockstep--step-functions nil
  "Functions called with a server when a draft or sub-agent takes a step.")

(defvar lockstep--listings 0
  "How often any server has been asked for its sessions.")

(defun lockstep--summary (server id)
  "Return the summary of the session ID of SERVER, if it is a draft or sub-agent."
  (gethash id (lockstep--server-summaries server)))

(defun lockstep--draft-state (summary)
  "Return the state of the draft with SUMMARY, or nil if it is no draft."
  (plist-get (plist-get summary :draft) :state))

(defun lockstep--draft-p (server id)
  "Return non-nil if the session ID of SERVER is a draft."
  (lockstep--draft-state (lockstep--summary server id)))

(defun lockstep--busy-child-p (server id)
  "Return non-nil if session ID of SERVER is a sub-agent that its parent awaits.
The parent asks its questions, and reports its end."
  (rassoc id (lockstep--server-children server)))

(defun lockstep--kind-label (summary)
  "Say what kind of draft or sub-agent has SUMMARY, if it is either."
  (let ((state (lockstep--draft-state summary))
        (target (plist-get (plist-get summary :draft) :target))
        (child (equal (plist-get summary :kind) "subagent")))
    (cond (state (lockstep--one-line (concat (unless (equal state "open") (concat state " "))
                                             (if child "sub-agent's draft" "draft")
                                             (and target (concat " on " target)))))
          (child "sub-agent"))))

(defun lockstep--step-label (server summary)
  "Return the last step of the session of SERVER with SUMMARY, while it works."
  (when (equal (plist-get summary :state) "working")
    (gethash (plist-get summary :sessionId) (lockstep--server-steps server))))

(defun lockstep--listing-taker (server)
  "Return a function to keep and return the next `session/list' result of SERVER."
  (let ((number (cl-incf lockstep--listings)))
    (lambda (result)
      ;; Answers may overtake each other.
      (when (> number (lockstep--server-listing server))
        (setf (lockstep--server-listing server) number)
        (clrhash (lockstep--server-summaries server))
        (seq-doseq (summary (plist-get result :sessions))
          ;; A sub-agent may be listed before its turn has begun.
          (when (and (equal (plist-get summary :state) "idle")
                     (lockstep--busy-child-p server (plist-get summary :sessionId)))
            (plist-put summary :state "working"))
          (when (lockstep--kind-label summary)
            ;; Its process has not answered, and may send no news when it goes on.
            (when (equal (plist-get summary :state) "unknown") (lockstep--list-soon server 2))
            (puthash (plist-get summary :sessionId) summary (lockstep--server-summaries server))))
        (run-hook-with-args 'lockstep--listed-functions server result)
        (force-mode-line-update t))
      result)))

(defun lockstep--list (server)
  "Ask SERVER for its sessions, and return the result."
  (funcall (lockstep--listing-taker server) (lockstep--call server :session/list)))

(defun lockstep--list-soon (server &optional seconds)
  "Have the sessions of SERVER listed shortly, or within SECONDS, without waiting."
  (let ((timer (car (memq (lockstep--server-list-timer server) timer-list)))
        (time (time-add nil (or seconds 0.1))))
    (unless (and timer (>= (timer-until timer time) 0))
      (when timer (cancel-timer timer))
      (setf (lockstep--server-list-timer server)
            (run-at-time time nil (lambda ()
                                    (lockstep--request server :session/list nil
                                                       (lockstep--listing-taker server) #'ignore)))))))

(defun lockstep--ending-words (reason)
  "Say that a turn has ended for REASON."
  (pcase reason
    ("completed" "has finished") ("cancelled" "was cancelled") ("limit" "has reached a limit") (_ "has failed")))

(defun lockstep--background-follow-news (server id event)
  "Follow a draft or sub-agent through EVENT, of the session ID of SERVER."
  (let* ((data (plist-get event :data))
         (call (cons id (plist-get data :callId)))
         (child (plist-get data :sessionId))
         (step (lambda (id text)
                 ;; A list that was made before a sub-agent began may arrive after.
                 (when (or (lockstep--summary server id) (lockstep--busy-child-p server id))
                   (puthash id (and text (lockstep--one-line text 60)) (lockstep--server-steps server))
                   (run-hook-with-args 'lockstep--step-functions server)))))
    (pcase (plist-get event :type)
      ("subagent.started"
       (push (cons call child) (lockstep--server-children server))
       (puthash child (list :sessionId child :title (plist-get data :title) :kind "subagent" :state "working")
                (lockstep--server-summaries server))
       (lockstep--list-soon server))
      ("subagent.finished"
       (setf (alist-get call (lockstep--server-children server) nil t #'equal) nil)
       (lockstep--message "Lockstep: sub-agent \"%s\" %s"
                          (lockstep--one-line (plist-get (lockstep--summary server child) :title) 50)
                          (lockstep--ending-words (plist-get data :reason)))
       (lockstep--list-soon server))
      ;; A sub-agent's steps arrive as the output of its parent's call.
      ("delta" (when-let* ((child (cdr (assoc call (lockstep--server-children server)))))
                 (when-let* ((summary (lockstep--summary server child)))
                   (plist-put summary :state "working"))
                 (funcall step child (car (last (split-string (plist-get data :text) "\n" t))))))
      ("tool.requested" (funcall step id (or (plist-get data :title) (plist-get data :name))))
      ("notice" (funcall step id (plist-get data :message)))
      ((or "turn.finished" "draft.discarded")
       (remhash id (lockstep--server-steps server))
       (when (lockstep--summary server id) (lockstep--list-soon server))))))

(defun lockstep--background-follow-state (server)
  "Find the drafts that SERVER has kept, once it is ready."
  (setf (lockstep--server-children server) nil)
  (when (lockstep--ready-p server) (lockstep--list-soon server)))

(add-hook 'lockstep--news-functions #'lockstep--background-follow-news)
(add-hook 'lockstep--state-functions #'lockstep--background-follow-state)

(provide 'lockstep-background)
;;; lockstep-background.el ends here
