;;; lockstep-drafts.el --- Start, review and merge drafts  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; A draft is a session on a private view of the project.  Nothing here
;; reads or visits the user's files: both sides of a diff are the server's.

;;; Code:

(require 'lockstep-review)
(require 'lockstep-sessions)

;;;; Starting

(defun lockstep--read-target (server)
  "Ask where a draft of SERVER is to run, if there is a choice.  Nil means here."
  (when-let* (((member "target/list" (lockstep--server-methods server)))
              (targets (mapcar (lambda (target)
                                 (cons (lockstep--one-line (format "on %s (%s)" (plist-get target :name)
                                                                   (plist-get target :kind)))
                                       (plist-get target :name)))
                               (plist-get (lockstep--call server :target/list) :targets))))
    (lockstep--choose (format-prompt "Run the draft" "here") (cons '("here") targets) nil "here")))

(defun lockstep--start-draft (server text attachments)
  "Send TEXT with ATTACHMENTS to a new draft of SERVER.  The chat stays as it is."
  (when (string-blank-p text)
    (user-error "The prompt is empty"))
  (lockstep--remember-prompt text)
  ;; An older server would ignore `draft', and work on the real files.
  (unless (member "draft/discard" (lockstep--server-methods (lockstep--ensure-running server)))
    (lockstep--fail (lockstep--too-old)))
  (let* ((current (or (lockstep--server-session server) (lockstep--make-session)))
         (options (lockstep--present :draft t :target (lockstep--read-target server)
                                     :model (lockstep--session-model current)
                                     :mode (lockstep--session-mode current)))
         (draft (lockstep--session-by-id server (plist-get (lockstep--call server :session/new options) :sessionId))))
    (lockstep--list server)
    (condition-case problem
        (apply #'lockstep--session-call draft :session/prompt (lockstep--prompt-params text attachments))
      (user-error (lockstep--request server :session/delete (lockstep--session-params draft)
                                     (lambda (_) (lockstep--list-soon server)) #'ignore)
                  (signal (car problem) (cdr problem))))
    (message "A draft has started.  %s"
             (if (equal (plist-get options :mode) "plan") "It is in plan mode, so it changes nothing."
               (substitute-command-keys "\\[lockstep-list-sessions] shows its progress.")))))

;;;###autoload (autoload 'lockstep-draft "lockstep" nil t)
(defun lockstep-draft (text &optional attachment)
  "Have a new draft work on the prompt TEXT, with ATTACHMENT.
It changes none of your files until you merge it.  It has the model and mode
of the current session, which stays as it is.  Interactively, attach what
`lockstep-prompt' would."
  (interactive (lockstep--read-prompt "Draft"))
  (lockstep--start-draft (lockstep--current-server) text (and attachment (list attachment))))

(defun lockstep-input-draft ()
  "Send this buffer to a new draft.  If that fails, the text stays here."
  (interactive nil lockstep-input-mode)
  (lockstep--send-input #'lockstep--start-draft))

;;;; Which draft

(defun lockstep--choose-draft (server states)
  "Return the id of the only draft of SERVER in one of STATES, or else ask."
  (let ((choices (mapcar #'lockstep--session-choice
                         (seq-filter (lambda (summary) (member (lockstep--draft-state summary) states))
                                     (plist-get (lockstep--list server) :sessions)))))
    (cond ((cdr choices) (lockstep--choose "Draft: " choices))
          ((cdar choices))
          (t (user-error "This project has no %s" (if (cdr states) "draft" "unmerged draft"))))))

(defun lockstep--draft-here (&optional merged-too)
  "Open and return the draft that is under review, at point or in the chat.
If there is none, choose among the unmerged ones, or with MERGED-TOO, all."
  (let* ((server (lockstep--current-server))
         (id (cond (lockstep--review-draft)
                   ((derived-mode-p 'lockstep-sessions-mode) (lockstep--listed-id))
                   ((lockstep--draft-p server (lockstep--session-id-of server)) (lockstep--session-id-of server))
                   (t (lockstep--choose-draft server (if merged-too '("open" "merged") '("open")))))))
    (unless (lockstep--draft-p server id)
      (user-error "This session is not a draft"))
    (lockstep--call server :session/attach (list :sessionId id :limit 1))
    (lockstep--session-by-id server id)))

(defun lockstep--draft-summary (draft)
  "Return what was last listed of DRAFT."
  (lockstep--summary (lockstep--session-server draft) (lockstep--session-id draft)))

;;;; Merging

(defun lockstep--change-draft (draft method params)
  "Make the request METHOD about DRAFT with PARAMS, and show its outcome.
Do not wait, since it may need the user's approval."
  (let ((server (lockstep--session-server draft)))
    (lockstep--request
     server method (apply #'lockstep--session-params draft params)
     (lambda (result)
       (let ((text (lockstep--plain (plist-get result :message))))
         ;; The draft's own chat has it from the log.
         (unless (equal (lockstep--session-id draft) (lockstep--session-id-of server))
           (run-hook-with-args 'lockstep--notice-functions server
                               (if (seq-empty-p (plist-get result :conflicts)) "info" "warning") text))
         (lockstep--message "Lockstep: %s" text))))))

;;;###autoload (autoload 'lockstep-catch-up-draft "lockstep" nil t)
(defun lockstep-catch-up-draft (draft)
  "Bring your own work into DRAFT, and have its agent resolve any conflicts."
  (interactive (list (lockstep--draft-here)))
  (lockstep--change-draft draft :draft/catchUp '(:resolve t)))

;;;###autoload (autoload 'lockstep-merge-draft "lockstep" nil t)
(defun lockstep-merge-draft (draft &optional path hunk)
  "Merge DRAFT into your files and buffers, or only its PATH, or only that HUNK.
If catching up can resolve a conflict, first offer that."
  (interactive (list (lockstep--draft-here)))
  (let* ((scope (list :path path :hunks (and hunk (vector hunk))))
         (preview (apply #'lockstep--session-call draft :draft/merge :dryRun t scope))
         (conflicts (lockstep--one-line (string-join (plist-get preview :resolvable) ", ") 120))
         (others (length (plist-get preview :files))))
    (cond ((string-empty-p conflicts) (lockstep--change-draft draft :draft/merge scope))
          ((y-or-n-p (format "The draft conflicts with %s.  Catch up, and let the agent resolve that? " conflicts))
           (lockstep-catch-up-draft draft))
          ((and (> others 0) (y-or-n-p (format "Merge the other %s? " (lockstep--counted others "file"))))
           (lockstep--change-draft draft :draft/merge scope)))))

(defun lockstep--last-merge (draft)
  "Return the turn of the last merge of DRAFT that has not been undone, if any."
  (let ((seq 0) (more t) merges)
    (while more
      (let ((page (lockstep--session-call draft :session/attach :afterSeq seq)))
        (setq more (lockstep--true-p (plist-get page :more)))
        (seq-doseq (entry (plist-get page :events))
          (pcase-let (((map :type :data (:seq number) (:turnId turn)) (plist-get entry :event)))
            (setq seq number)
            (cond ((and (equal type "draft.merged") (not (seq-empty-p (plist-get data :files))))
                   (push (cons turn t) merges))
                  ((equal type "review.undone")
                   (when-let* ((merge (assoc (plist-get data :turnId) merges)))
                     (setcdr merge (or (equal (plist-get data :action) "redo")
                                       (not (seq-empty-p (plist-get data :conflicts))))))))))))
    (car (rassq t merges))))

;;;###autoload (autoload 'lockstep-undo-merge "lockstep" nil t)
(defun lockstep-undo-merge (draft)
  "Preview and take back the last merge of DRAFT.  What you typed since is kept."
  (interactive (list (lockstep--draft-here t)))
  (lockstep--undo-in draft (or (lockstep--last-merge draft) (user-error "Nothing of this draft is merged")) nil nil))

;;;###autoload (autoload 'lockstep-discard-draft "lockstep" nil t)
(defun lockstep-discard-draft (draft)
  "End DRAFT and delete its files.  Ask first unless it is merged and idle."
  (interactive (list (lockstep--draft-here t)))
  (let* ((server (lockstep--session-server draft))
         (id (lockstep--session-id draft))
         (summary (progn (lockstep--list server) (lockstep--draft-summary draft)))
         (title (lockstep--session-title summary)))
    (when (or (and (equal (lockstep--draft-state summary) "merged") (equal (plist-get summary :state) "idle"))
              (yes-or-no-p (format "Discard \"%s\", and lose what is not merged? " title)))
      (lockstep--close-review (lockstep--draft-review-of server id))
      (lockstep--session-call draft :draft/discard)
      (when (equal id (lockstep--session-id-of server))
        (lockstep--switch-session server nil))
      (lockstep--list server)
      (message "Discarded \"%s\"" title))))

;;;; The review

(defvar lockstep-draft-mode-map
  (let ((map (make-sparse-keymap)))
    (pcase-dolist (`(,key . ,command)
                   '(("m" . lockstep-draft-merge-hunk) ("M" . lockstep-draft-merge-file)
                     ("A" . lockstep-merge-draft) ("u" . lockstep-undo-merge)
                     ("C" . lockstep-catch-up-draft) ("D" . lockstep-discard-draft)
                     ("=" . lockstep-review-ediff) ("g" . revert-buffer) ("q" . quit-window)))
      (define-key map (kbd key) command))
    (define-key map [remap diff-apply-hunk] 'lockstep-draft-merge-hunk)
    (define-key map [remap diff-goto-source] 'lockstep-review-visit)
    map)
  "The keymap of `lockstep-draft-mode'.")

(define-derived-mode lockstep-draft-mode diff-mode "Lockstep draft"
  "Major mode for what a draft has not merged yet.

\\{lockstep-draft-mode-map}"
  :interactive nil
  (lockstep--set-up-diff)
  (setq-local revert-buffer-function (lambda (&rest _) (lockstep-review-draft (lockstep--draft-here))))
  ;; Ahead of the keys that Diff mode has for a read-only buffer.
  (push (cons 'lockstep--buffer-server lockstep-draft-mode-map) minor-mode-overriding-map-alist))

(defun lockstep--draft-review-of (server id)
  "Return the buffer of SERVER with the diff of the draft ID, if any."
  (when-let* ((buffer (lockstep--find-buffer server 'lockstep-draft-mode)))
    (and (equal id (buffer-local-value 'lockstep--review-draft buffer)) buffer)))

(defun lockstep--fill-draft-review (result)
  "Show RESULT of `draft/diff' in the current buffer."
  (lockstep--review-fill
   result
   (lockstep--join-labels (lockstep--session-title (lockstep--summary lockstep--buffer-server lockstep--review-draft))
                          "m merge hunk  M file  A all  u undo merge  C catch up  D discard  = Ediff")
   (unless (seq-empty-p (plist-get result :ignored))
     (format "# Ignored, and so never merged: %s\n"
             (lockstep--one-line (string-join (plist-get result :ignored) ", ") 1000)))))

;;;###autoload (autoload 'lockstep-review-draft "lockstep" nil t)
(defun lockstep-review-draft (draft)
  "Show what DRAFT has not merged yet, to merge it by hunk, by file or whole."
  (interactive (list (lockstep--draft-here)))
  (let ((result (lockstep--session-call draft :draft/diff)))
    (pop-to-buffer (lockstep--buffer (lockstep--session-server draft) "draft" #'lockstep-draft-mode))
    (unless (equal (cl-shiftf lockstep--review-draft (lockstep--session-id draft)) lockstep--review-draft)
      (goto-char (point-min)))
    (lockstep--fill-draft-review result)))

(defun lockstep--draft-review-follow-news (server id event)
  "Bring the review of the draft ID of SERVER up to date, if EVENT ends a turn."
  (when (and (equal (plist-get event :type) "turn.finished") (lockstep--draft-review-of server id))
    (lockstep--request server :draft/diff (list :sessionId id)
                       (lambda (result)
                         (when-let* ((buffer (lockstep--draft-review-of server id)))
                           (with-selected-window (or (get-buffer-window buffer) (selected-window))
                             (with-current-buffer buffer (lockstep--fill-draft-review result)))))
                       #'ignore)))

(add-hook 'lockstep--news-functions #'lockstep--draft-review-follow-news)

(defun lockstep-draft-merge-hunk ()
  "Merge the hunk at point."
  (interactive nil lockstep-draft-mode)
  (let ((path (plist-get (lockstep--review-file) :path))
        (hunk (or (lockstep--review-property 'lockstep-hunk) (user-error "No hunk is here"))))
    (lockstep-merge-draft (lockstep--draft-here) path hunk)))

(defun lockstep-draft-merge-file ()
  "Merge the file at point."
  (interactive nil lockstep-draft-mode)
  (let ((path (plist-get (lockstep--review-file) :path)))
    (lockstep-merge-draft (lockstep--draft-here) path)))

(provide 'lockstep-drafts)
;;; lockstep-drafts.el ends here
