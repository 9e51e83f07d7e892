;;; lockstep-review.el --- Review and undo what the agent changed  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Shows the agent's changes in Diff mode.  Files and hunks are known by
;; text properties, so no text in a diff can stand for another file.

;;; Code:

(require 'diff-mode)
(require 'lockstep-chat)

(declare-function ediff-buffers "ediff")

(defvar-local lockstep--review-turn nil
  "The turn that this buffer shows, or nil for the whole session.")

(defvar-local lockstep--review-draft nil
  "The id of the draft whose unmerged changes this buffer shows, if any.")

(defvar lockstep-review-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "u") 'lockstep-review-undo-hunk)
    (define-key map (kbd "U") 'lockstep-review-undo-file)
    (define-key map (kbd "g") 'revert-buffer)
    (define-key map (kbd "q") 'quit-window)
    (define-key map (kbd "=") 'lockstep-review-ediff)
    (define-key map (kbd "C-c C-k") 'lockstep-review-undo-turn)
    (define-key map (kbd "C-c C-y") 'lockstep-redo)
    (define-key map [remap diff-goto-source] 'lockstep-review-visit)
    map)
  "The keymap of `lockstep-review-mode'.")

(defun lockstep--set-up-diff ()
  "Make the current Diff mode buffer fit for a diff that the agent caused."
  (buffer-disable-undo)
  (let ((view-read-only nil)) (read-only-mode))
  ;; It would run whichever major mode a file's name asks for on the model's text.
  (setq-local diff-font-lock-syntax nil))

(define-derived-mode lockstep-review-mode diff-mode "Lockstep review"
  "Major mode for reviewing what Lockstep changed.

\\{lockstep-review-mode-map}"
  :interactive nil
  (lockstep--set-up-diff)
  (setq-local revert-buffer-function (lambda (&rest _) (lockstep--review-refresh)))
  ;; Ahead of the keys that Diff mode has for a read-only buffer.
  (push (cons 'lockstep--buffer-server lockstep-review-mode-map) minor-mode-overriding-map-alist))

(define-derived-mode lockstep-preview-mode diff-mode "Lockstep preview"
  "Major mode for what an undo would change."
  :interactive nil
  (lockstep--set-up-diff))

(defun lockstep--review-insert (file uncertain)
  "Insert the diff of FILE.  UNCERTAIN means that its author is not known."
  (let ((start (point))
        (path (lockstep--one-line (plist-get file :path) 1000)))
    (when uncertain
      (insert (format "# Who changed %s is not known: it may have been you.\n" path)))
    (when-let* ((why (plist-get file :notKept)))
      (insert (format "# %s cannot be shown or undone: %s\n" path (lockstep--one-line why))))
    (let ((next (point)))
      (insert (lockstep--lines (lockstep--plain (plist-get file :diff))))
      (put-text-property start (point) 'lockstep-file (append (list :uncertain uncertain) file))
      (save-excursion
        (seq-doseq (hunk (plist-get file :hunks))
          (let ((text (lockstep--plain (plist-get hunk :diff)))
                (case-fold-search nil))
            (goto-char next)
            (when (and (not (string-empty-p text)) (search-forward text nil t))
              (put-text-property (match-beginning 0) (point) 'lockstep-hunk (plist-get hunk :id))
              (setq next (point)))))))))

(defun lockstep--review-fill (result header &optional note)
  "Show the diff in RESULT, after any NOTE, staying near the same line.
HEADER is for the header line."
  (let ((line (line-number-at-pos))
        (inhibit-read-only t))
    (remove-overlays)
    (erase-buffer)
    (seq-doseq (file (plist-get result :files)) (lockstep--review-insert file nil))
    (seq-doseq (file (plist-get result :uncertain)) (lockstep--review-insert file t))
    (when (zerop (buffer-size)) (insert "# No changes are left.\n"))
    (goto-char (point-min))
    (save-excursion (insert (or note "")))
    (set-buffer-modified-p nil)
    (setq header-line-format (concat " " header))
    (forward-line (1- line))))

(defun lockstep--review-refresh ()
  "Fill the current review buffer."
  (lockstep--review-fill
   (lockstep--session-call (lockstep--current-session) :session/diff :turnId lockstep--review-turn)
   (format "%s:  u undo hunk  U undo file  = Ediff  RET visit  q quit"
           (if lockstep--review-turn "One turn" "Whole session"))))

;;;###autoload (autoload 'lockstep-review "lockstep" nil t)
(defun lockstep-review (&optional turn)
  "Show what the agent changed in TURN, by default the last that changed files.
With a prefix argument, or if TURN is `all', show the whole session."
  (interactive (list (and current-prefix-arg 'all)))
  (let* ((session (lockstep--current-session))
         (turn (or turn (lockstep--session-changed-turn session)
                   (user-error "The agent has changed nothing in this session"))))
    (with-current-buffer (lockstep--buffer (lockstep--session-server session) "review"
                                           #'lockstep-review-mode)
      (setq lockstep--review-turn (and (stringp turn) turn))
      (goto-char (point-min))
      (lockstep--review-refresh)
      (pop-to-buffer (current-buffer)))))

(defun lockstep--close-review (buffer)
  "Quit the windows of BUFFER, if there is one, and kill it even if it has none."
  (when buffer
    (quit-windows-on buffer)
    (kill-buffer buffer)))

(defun lockstep--review-follow-switch (server)
  "Kill the review buffer of SERVER, which is about another session now."
  (lockstep--close-review (lockstep--find-buffer server 'lockstep-review-mode)))

(add-hook 'lockstep--switch-functions #'lockstep--review-follow-switch)

;;;; Undoing

(defun lockstep--confirm-preview (server heading preview question)
  "Show HEADING and PREVIEW, a dry run on SERVER, and ask QUESTION."
  (let ((buffer (lockstep--buffer server "undo preview" #'lockstep-preview-mode)))
    (with-current-buffer buffer
      (let ((inhibit-read-only t))
        (erase-buffer)
        (insert (replace-regexp-in-string "^" "# " (concat heading (lockstep--undo-summary "Would undo" preview)))
                "\n" (lockstep--plain (plist-get preview :diff))))
      (set-buffer-modified-p nil)
      (goto-char (point-min)))
    (unwind-protect
        (save-selected-window
          (pop-to-buffer buffer)
          (y-or-n-p question))
      (quit-windows-on buffer t))))

(defun lockstep--after-undo (server verb result)
  "Report RESULT of an undo or redo by SERVER, whose past tense is VERB."
  (when-let* ((buffer (lockstep--find-buffer server 'lockstep-review-mode)))
    (with-current-buffer buffer (lockstep--review-refresh)))
  (message "%s" (lockstep--undo-summary verb result)))

(defun lockstep--redo-in (server id)
  "Redo what was last undone in the session ID of SERVER."
  (lockstep--after-undo server "Redid" (lockstep--call server :session/redo (list :sessionId id))))

(defun lockstep--undid (server ids result)
  "Report RESULT of an undo in the sessions IDS of SERVER, and note how to redo it."
  (unless (seq-empty-p (plist-get result :files))
    ;; If one session fails, another try starts from there.
    (push (lambda () (while ids (lockstep--redo-in server (car ids)) (pop ids)))
          (lockstep--server-redos server)))
  (lockstep--after-undo server "Undid" result))

(defun lockstep--undo-in (session turn file hunks &optional marked)
  "Undo what TURN of SESSION did, or only what it did to FILE, or only HUNKS.
Ask first, with a preview, unless it is one hunk that a patch made, or
that is MARKED in a buffer."
  (let* ((server (lockstep--session-server session))
         (scope (list :path (plist-get file :path) :hunks (and hunks (vconcat hunks))))
         (undo (lambda (&rest more) (apply #'lockstep--session-call session :session/undo (append more scope))))
         (preview (funcall undo :turnId turn :dryRun t))
         (merge (mapconcat #'lockstep--one-line (plist-get preview :mergeable) ", "))
         (by-command (lockstep--session-command-turns session)))
    (unless (string-empty-p merge)
      (setq scope (append '(:merge t) scope)
            preview (funcall undo :turnId turn :dryRun t)))
    (let ((meant (plist-get preview :turnId))
          (count (length (or (plist-get preview :listed) (plist-get preview :files)))))
      (when (seq-empty-p (plist-get preview :files))
        ;; It changes no file, but lets the next undo reach the turn before.
        (when meant (funcall undo :turnId meant))
        (user-error "%s" (if (and meant (seq-empty-p (plist-get preview :conflicts)))
                             "Those changes are gone already; another undo takes the turn before"
                           (lockstep--undo-summary "Can undo" preview))))
      (when (or (and (length= hunks 1) (string-empty-p merge) (not (plist-get file :uncertain))
                     (or (and marked (= count 1)) (not (if meant (member meant by-command) by-command))))
                (lockstep--confirm-preview
                 server (unless (string-empty-p merge)
                          (format "The agent's lines in %s were reformatted since, and that would go too.\n" merge))
                 preview (format "Undo this, in %s? " (lockstep--counted count "file"))))
        (lockstep--undid server (list (lockstep--session-id session)) (funcall undo :turnId meant))))))

(defun lockstep--undo (turn &optional file &rest hunks)
  "Undo TURN of the current session, or its part in FILE, or only HUNKS."
  (lockstep--undo-in (lockstep--current-session) turn file hunks))

;;;###autoload (autoload 'lockstep-undo "lockstep" nil t)
(defun lockstep-undo (&optional turn)
  "Preview and undo TURN, by default the last one that changed files.
What you have typed since is kept."
  (interactive)
  (lockstep--undo turn))

;;;###autoload (autoload 'lockstep-redo "lockstep" nil t)
(defun lockstep-redo ()
  "Take back the last undo or rewind."
  (interactive)
  (let* ((server (lockstep--current-server))
         (redo (car (lockstep--server-redos server))))
    (if (not redo)
        (lockstep--redo-in server (lockstep--session-id (lockstep--current-session)))
      (funcall redo)
      ;; Only now, so that one which fails can be tried again.
      (cl-callf2 delq redo (lockstep--server-redos server)))))

(defun lockstep--review-property (property)
  "Return PROPERTY of the diff at point, if it has one."
  (get-text-property (if (eobp) (max (point-min) (1- (point))) (point)) property))

(defun lockstep--review-file ()
  "Return the file whose diff is at point."
  (or (lockstep--review-property 'lockstep-file) (user-error "No file is here")))

(defun lockstep-review-undo-hunk ()
  "Undo the hunk at point."
  (interactive nil lockstep-review-mode)
  (lockstep--undo lockstep--review-turn (lockstep--review-file)
                  (or (lockstep--review-property 'lockstep-hunk) (user-error "No hunk is here"))))

(defun lockstep-review-undo-file ()
  "Preview and undo what was done to the file at point.
In a review of the whole session, undo its last change."
  (interactive nil lockstep-review-mode)
  (lockstep--undo lockstep--review-turn (lockstep--review-file)))

(defun lockstep-review-undo-turn ()
  "Preview and undo the turn under review, or the session's last."
  (interactive nil lockstep-review-mode)
  (lockstep--undo lockstep--review-turn))

;;;; The two sides

(defun lockstep--review-session ()
  "Return the session that is under review in the current buffer."
  (if lockstep--review-draft (lockstep--session-by-id lockstep--buffer-server lockstep--review-draft)
    (lockstep--current-session)))

(defun lockstep--version-buffer (file side)
  "Return a new buffer with FILE as it was at SIDE: `:before' or `:after'."
  (let* ((digest (plist-get file side))
         (blob (and digest (lockstep--session-call (lockstep--review-session) :blob/read :digest digest))))
    (when (lockstep--true-p (plist-get blob :binary))
      (user-error "This file is not text"))
    (with-current-buffer (generate-new-buffer
                          (format "*%s %s*" (substring (symbol-name side) 1)
                                  (lockstep--one-line (plist-get file :path))))
      (insert (string-replace "\r\n" "\n" (or (plist-get blob :text) "")))
      (when-let* ((mode (lockstep--code-mode (file-name-extension (plist-get file :path)))))
        (let ((inhibit-message t)) (delay-mode-hooks (funcall mode)))
        (font-lock-mode))
      (set-buffer-modified-p nil)
      (setq buffer-read-only t)
      (current-buffer))))

(defun lockstep-review-visit ()
  "Visit the change at point.  For a draft, view the draft's text of the file."
  (interactive nil lockstep-review-mode lockstep-draft-mode)
  (if (not (lockstep--draft-p lockstep--buffer-server (lockstep--session-id (lockstep--review-session))))
      (call-interactively #'diff-goto-source)
    (let* ((file (lockstep--review-file))
           (id (lockstep--review-property 'lockstep-hunk))
           (hunk (seq-find (lambda (hunk) (equal (plist-get hunk :id) id)) (plist-get file :hunks))))
      (view-buffer-other-window (lockstep--version-buffer file :after) nil #'kill-buffer)
      (goto-char (point-min))
      (forward-line (or (map-nested-elt hunk '(:range :start :line)) 0)))))

(defun lockstep-review-ediff ()
  "Compare the file at point before and after the agent's work, in Ediff."
  (interactive nil lockstep-review-mode lockstep-draft-mode)
  (let* ((file (lockstep--review-file))
         (before (lockstep--version-buffer file :before))
         (after (lockstep--version-buffer file :after))
         (windows (current-window-configuration))
         (clean-up (lambda ()
                     (kill-buffer before)
                     (kill-buffer after)
                     (set-window-configuration windows))))
    ;; Ediff cannot lay out a frame that has side windows.
    (when (window-with-parameter 'window-side) (window-toggle-side-windows))
    (ediff-buffers before after
                   (list (lambda () (add-hook 'ediff-after-quit-hook-internal clean-up nil t))))))

(provide 'lockstep-review)
;;; lockstep-review.el ends here
