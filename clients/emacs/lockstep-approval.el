;;; lockstep-approval.el --- Ask the user before the agent goes on  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; An approval is a block of the chat.  It never takes the keyboard, so
;; that what the user is typing cannot answer it by accident.

;;; Code:

(require 'lockstep-chat)

(defconst lockstep--question-delay 0.4
  "For how many seconds a new question cannot be answered by one key or click.")

(defvar-local lockstep--question-time 0
  "When a question last appeared in this chat, or took the place of another.")

(defun lockstep--require-seen ()
  "Signal a `user-error' if the user cannot have seen the question yet."
  (when (< (float-time) (+ lockstep--question-time lockstep--question-delay))
    (user-error "This question is new; read it, then answer again")))

(defun lockstep--permission-lines (permissions)
  "Return a line for each of PERMISSIONS, in words where they are known."
  (cl-loop for (key value) on permissions by #'cddr
           for what = (lockstep--describe-value value)
           concat (format "+ %s\n"
                          (pcase key
                            (:git "write the git directory")
                            (:network (if (eq value t) "use this machine's whole network"
                                        (concat "connect to " what)))
                            (:publish (concat "publish port " what))
                            (:hostPorts (concat "reach this machine's port " what))
                            (_ (concat (substring (symbol-name key) 1) " " what))))))

(defun lockstep--toggle-hunk (block id)
  "Take the hunk ID out of the approval in BLOCK, or put it back."
  (if (member id (lockstep--block-left-out block))
      (cl-callf2 remove id (lockstep--block-left-out block))
    (push id (lockstep--block-left-out block)))
  (lockstep--chat-redraw (ewoc-locate lockstep--ewoc)))

(defun lockstep--approval-diff (block)
  "Return the diff of the approval in BLOCK, with a check box for each hunk."
  (let ((data (lockstep--block-data block)))
    (if (or (lockstep--block-result block) (seq-empty-p (plist-get data :hunks)))
        (lockstep--diff-text (plist-get data :diff))
      (mapconcat (lambda (hunk)
                   (let* ((id (plist-get hunk :id))
                          (out (member id (lockstep--block-left-out block)))
                          (diff (lockstep--diff-text (plist-get hunk :diff))))
                     (concat (lockstep--button (if out "[ ]" "[x]")
                                               (lambda () (lockstep--toggle-hunk block id)))
                             " " (lockstep--face 'bold (lockstep--one-line (plist-get hunk :path) 1000))
                             "\n" (if out (propertize diff 'face 'shadow) diff))))
                 (plist-get data :hunks) ""))))

(defun lockstep--approval-details (block)
  "Return what the approval in BLOCK would allow."
  (let ((data (lockstep--block-data block)))
    (concat (lockstep--face 'shadow (lockstep--lines (lockstep--plain (plist-get data :reason))))
            (when-let* ((command (plist-get data :command)))
              (lockstep--face 'lockstep-code-block (concat "$ " (lockstep--plain command) "\n")))
            (lockstep--face 'warning (lockstep--permission-lines (plist-get data :permissions)))
            (lockstep--approval-diff block))))

(defun lockstep--choice-line (block choice)
  "Return the button for CHOICE of the approval in BLOCK, and its key."
  (let ((decision (plist-get choice :decision)))
    (concat (lockstep--face 'help-key-binding (pcase decision ("allow" "y") ("deny" "d") (_ "a"))) " "
            (lockstep--button (lockstep--plain (plist-get choice :label))
                              (lambda () (lockstep--require-seen) (lockstep--respond block decision)))
            "\n")))

(cl-defmethod lockstep--render ((_kind (eql 'approval)) block)
  "Return the approval in BLOCK: in full while it is pending, then folded."
  (let* ((data (lockstep--block-data block))
         (title (plist-get data :title))
         (decision (plist-get (lockstep--block-result block) :decision)))
    (if decision
        (concat (lockstep--fold-marker block)
                (lockstep--face 'shadow (format "%s: %s\n"
                                                (pcase decision
                                                  ("deny" "Denied") ("cancelled" "Withdrawn") (_ "Allowed"))
                                                (lockstep--one-line title 80)))
                (when (lockstep--block-open block)
                  (lockstep--indent "    " (lockstep--approval-details block))))
      (lockstep--indent
       (lockstep--face 'warning (lockstep--glyph "┃ " "! "))
       (concat (lockstep--face 'warning (lockstep--lines (lockstep--plain title)))
               (lockstep--approval-details block)
               (mapconcat (lambda (choice) (lockstep--choice-line block choice))
                          (plist-get data :choices) ""))))))

(defun lockstep--reveal (node)
  "Scroll the windows that follow the chat to the start of a tall NODE."
  (dolist (window (get-buffer-window-list nil nil t))
    (when (and (= (window-point window) (point-max))
               (>= (count-screen-lines (ewoc-location node) (point-max) nil window)
                   (window-body-height window)))
      (set-window-start window (ewoc-location node))
      (set-window-point window (ewoc-location node)))))

(defun lockstep--display-aside ()
  "Display the current chat, but never where the user's keys would go to it."
  (unless (eq (current-buffer) (window-buffer))
    (let ((display-buffer-overriding-action '(nil (inhibit-same-window . t) (inhibit-switch-frame . t))))
      (save-selected-window
        (display-buffer (current-buffer) (default-value 'lockstep-chat-display-action))))))

(defun lockstep--approval-follow-event (session event)
  "Show or settle an approval of SESSION, if that is what EVENT is about."
  (let* ((server (lockstep--session-server session))
         (data (plist-get event :data))
         (key (cons 'approval (plist-get data :approvalId)))
         (live (lockstep--session-live-p session)))
    (pcase (plist-get event :type)
      ("approval.requested"
       (lockstep--with-chat server
         (when live
           (setq lockstep--question-time (float-time))
           (lockstep--display-aside))
         (let ((node (lockstep--chat-add key :kind 'approval :data data)))
           (when live (lockstep--reveal node))))
       (when live
         (lockstep--message "Lockstep asks: %s (%s)" (lockstep--one-line (plist-get data :title) 60)
                            (substitute-command-keys "\\[lockstep-answer]"))))
      ("approval.resolved"
       (lockstep--with-chat server
         (when live (setq lockstep--question-time (float-time)))
         (lockstep--chat-settle key data))))))

(add-hook 'lockstep--event-functions #'lockstep--approval-follow-event)

;;;; Answering

(defun lockstep--send-response (session pending-p method &rest params)
  "Make the request METHOD about SESSION with PARAMS, which answers a question.
If that fails and PENDING-P gives nil, another window was first."
  (condition-case problem (apply #'lockstep--session-call session method params)
    (user-error (if (funcall pending-p) (signal (car problem) (cdr problem))
                  (message "That no longer needs an answer")))))

(defun lockstep--respond (block decision &optional reason)
  "Answer the approval in BLOCK with DECISION, telling the agent REASON."
  (let* ((data (lockstep--block-data block))
         (left-out (and (not (equal decision "deny")) (lockstep--block-left-out block)))
         (chosen (seq-difference (mapcar (lambda (hunk) (plist-get hunk :id)) (plist-get data :hunks))
                                 left-out))
         (session (lockstep--current-session)))
    (when (and left-out (null chosen))
      (user-error "No hunk is chosen; choose one, or deny the edit"))
    (lockstep--send-response
     session (lambda () (member (plist-get data :approvalId) (lockstep--session-approvals session)))
     :approval/respond :approvalId (plist-get data :approvalId) :decision decision
     :reason (and (not (member reason '(nil ""))) (lockstep--unicode reason))
     :hunks (and left-out (vconcat chosen)))
    (lockstep--with-chat (lockstep--session-server session)
      (setq lockstep--question-time (float-time))
      (unless (lockstep--session-approvals session)
        (goto-char (point-max))
        (dolist (window (get-buffer-window-list nil nil t))
          (set-window-point window (point-max)))))))

(defun lockstep--pending-approval ()
  "Show the pending approval at point, or else the oldest, and return its block."
  (let* ((session (lockstep--current-session))
         (server (lockstep--session-server session))
         (pending (or (lockstep--session-approvals session) (user-error "Nothing needs approval")))
         (window (lockstep--show-chat server)))
    (with-selected-window window
      (let* ((nodes (mapcar (lambda (id) (gethash (cons 'approval id) lockstep--nodes)) pending))
             (node (car (or (memq (ewoc-locate lockstep--ewoc) nodes) nodes))))
        (unless (eq node (ewoc-locate lockstep--ewoc))
          (ewoc-goto-node lockstep--ewoc node)
          (recenter 0))
        (ewoc-data node)))))

(defun lockstep--approval-at-point ()
  "Return the block of the pending approval at point.
A single key must not answer one that the user has not looked at, so if
point is elsewhere, only move to it."
  (let ((here (ewoc-locate lockstep--ewoc))
        (block (lockstep--pending-approval)))
    (unless (eq block (and here (ewoc-data here)))
      (user-error "This is what needs approval; type the key again to answer it"))
    block))

(defun lockstep-allow ()
  "Allow, this once, what the approval at point asks."
  (interactive nil lockstep-chat-mode)
  (lockstep--require-seen)
  (lockstep--respond (lockstep--approval-at-point) "allow"))

(defun lockstep-deny (&optional explain)
  "Deny what the approval at point asks.
With a prefix argument EXPLAIN, ask for a reason to give the agent."
  (interactive "P" lockstep-chat-mode)
  (unless explain (lockstep--require-seen))
  (lockstep--respond (lockstep--approval-at-point) "deny"
                     (and explain (read-string "Tell the agent why: "))))

(defun lockstep--choose-decision ()
  "Show the pending approval, and choose among its answers."
  (let* ((block (lockstep--pending-approval))
         (decision (lockstep--choose
                    "Answer: " (mapcar (lambda (choice)
                                         (cons (lockstep--one-line (plist-get choice :label) 1000)
                                               (plist-get choice :decision)))
                                       (plist-get (lockstep--block-data block) :choices))
                    '(("y" . "allow") ("d" . "deny") ("n" . "deny")))))
    (lockstep--respond block decision
                       (cond ((equal decision "deny") (read-string "Tell the agent why (optional): "))
                             ((lockstep--block-left-out block)
                              (read-string "Why leave those hunks out (optional)? "))))))

(provide 'lockstep-approval)
;;; lockstep-approval.el ends here
