;;; lockstep-blocks.el --- How each part of a conversation looks  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; A chat is a list of blocks.  This file turns a block into text.

;;; Code:

(require 'cl-lib)
(require 'map)
(require 'lockstep-markdown)

(defcustom lockstep-output-lines 6
  "How many lines of a command's output or an edit's diff show while it is folded."
  :type 'natnum :group 'lockstep)

(cl-defstruct (lockstep--block (:constructor lockstep--make-block) (:copier nil))
  "A part of a conversation."
  kind
  (data nil :documentation "The data of the event that began it.")
  (text "" :documentation "What was streamed, or its final form.")
  (deltas nil :documentation "What was streamed since, newest first.")
  (result nil :documentation "The data of the event that ended a tool call or an approval.")
  (open nil :documentation "Non-nil if it is unfolded.")
  (joined-above nil :documentation "Non-nil if it goes on from the line above.")
  (joined-below nil :documentation "Non-nil if the next block goes on from its last line.")
  (settled nil :documentation "(SIZE INDEX FENCE) if the first SIZE characters on show can stay.
They stand for its text up to INDEX, where FENCE is open.")
  (left-out nil :documentation "The ids of the hunks that the user has turned off."))

(cl-defgeneric lockstep--render (kind block)
  "Return BLOCK, which is of KIND, as whole lines.")

(defun lockstep--gap-above-p (block)
  "Return non-nil if BLOCK, at point, lacks a blank line above."
  (not (or (lockstep--block-joined-above block) (eq (char-before (1- (point))) ?\n))))

(defun lockstep--insert-block (block)
  "Insert BLOCK, with a blank line around a prompt or a reply."
  (let* ((kind (lockstep--block-kind block))
         (gap (if (memq kind '(user reply)) "\n" "")))
    (setf (lockstep--block-settled block) nil)
    (insert (if (lockstep--gap-above-p block) gap "")
            (lockstep--render kind block)
            (if (lockstep--block-joined-below block) "" gap))))

(defun lockstep--extend-reply (block start end)
  "Bring the streaming reply in BLOCK, shown from START to END, up to date.
Only its last lines are drawn, since collecting garbage holds up typing."
  (pcase-let* ((`(,size ,index ,fence) (or (lockstep--block-settled block) '(0 0 nil)))
               (text (lockstep--block-text block))
               (`(,settled ,rest . ,place) (or (lockstep--markdown-from text index fence)
                                               (progn (setq size 0) (lockstep--markdown-from text 0 nil)))))
    (goto-char (+ start size))
    (when (and (zerop size) (lockstep--gap-above-p block)) (insert "\n"))
    (insert settled)
    (setf (lockstep--block-settled block) (cons (- (point) start) place))
    (insert rest "\n")
    ;; Last, so that the next block's marker stays behind the new text.
    (delete-char (- end start size))))

(defun lockstep--fold-marker (block)
  "Return the sign of whether BLOCK is folded."
  (propertize (if (lockstep--block-open block) (lockstep--glyph "▾ " "- ") (lockstep--glyph "▸ " "+ "))
              'face 'shadow 'mouse-face 'highlight 'help-echo "mouse-1, TAB: Fold or unfold"
              'keymap '(keymap (mouse-1 . lockstep-chat-toggle))))

(defun lockstep--attachment-label (item)
  "Return a line that names ITEM, which was attached to a prompt."
  (concat "@" (lockstep--one-line (or (plist-get item :path) (plist-get item :name) (plist-get item :uri)))
          (when (and (plist-get item :range) (plist-get item :startLine))
            (format ":%s-%s" (plist-get item :startLine) (plist-get item :endLine)))
          (when-let* ((error (plist-get item :error)))
            (format " (%s)" (lockstep--one-line (plist-get error :message))))
          "\n"))

(cl-defmethod lockstep--render ((_kind (eql 'user)) block)
  "Return the prompt in BLOCK."
  (let ((data (lockstep--block-data block)))
    (lockstep--indent
     (lockstep--face 'lockstep-user (lockstep--glyph "┃ " "> "))
     (concat (lockstep--face 'bold (lockstep--lines (lockstep--plain (plist-get data :text))))
             (lockstep--face 'shadow (mapconcat #'lockstep--attachment-label
                                                (plist-get data :context) ""))))))

(cl-defmethod lockstep--render ((_kind (eql 'reply)) block)
  "Return the model's words in BLOCK."
  (lockstep--markdown (lockstep--block-text block)))

(cl-defmethod lockstep--render ((_kind (eql 'aside)) block)
  "Return BLOCK, which is reasoning or a summary, folded under its title."
  (concat (lockstep--fold-marker block)
          (lockstep--face '(shadow italic) (plist-get (lockstep--block-data block) :title)) "\n"
          (when (lockstep--block-open block)
            (lockstep--indent
             "  " (lockstep--face 'shadow (lockstep--plain (lockstep--block-text block)))))))

(defun lockstep--action-buttons (data)
  "Return a button for each of the actions in DATA, and a newline."
  (concat (mapconcat (pcase-lambda (`(,label . ,command))
                       (concat "  " (lockstep--button label (lambda () (call-interactively command)))))
                     (plist-get data :actions) "")
          "\n"))

(cl-defmethod lockstep--render ((_kind (eql 'notice)) block)
  "Return the notice in BLOCK, and a button for each of its actions."
  (let ((data (lockstep--block-data block)))
    (concat (lockstep--face (pcase (plist-get data :level) ("error" 'error) ("warning" 'warning) (_ 'shadow))
                            (lockstep--plain (plist-get data :message)))
            (lockstep--action-buttons data))))

;;;; A turn's changes

(defconst lockstep--listed-files 8
  "How many of a turn's changed files show while their list is folded.")

(defun lockstep--changed-file-line (file)
  "Return a line for FILE, which a turn changed."
  (pcase-let (((map :path :from :status :added :removed (:beforeMode before) (:afterMode after)) file)
              (arrow (concat " " (lockstep--glyph "→" "->") " ")))
    (concat (and from (concat (lockstep--one-line from) arrow)) (lockstep--one-line path)
            (lockstep--face 'shadow (concat (pcase status ("added" "  new") ("deleted" "  deleted"))
                                            (and before after
                                                 (concat "  mode " (string-remove-prefix "100" before)
                                                         arrow (string-remove-prefix "100" after)))))
            (and (> added 0) (lockstep--face 'success (format "  +%d" added)))
            (and (> removed 0) (lockstep--face 'error (format "  -%d" removed)))
            "\n")))

(cl-defmethod lockstep--render ((_kind (eql 'changes)) block)
  "Return the list of changed files in BLOCK."
  (let* ((data (lockstep--block-data block))
         (files (plist-get data :files))
         (total (+ (length files) (or (plist-get data :more) 0)))
         (listed (if (lockstep--block-open block) files (seq-take files lockstep--listed-files))))
    (concat (lockstep--face 'shadow (pcase total
                                      (0 "Changed files") (1 "Changed 1 file")
                                      (_ (format "Changed %d files" total))))
            (lockstep--action-buttons data)
            (lockstep--indent
             "    " (concat (mapconcat #'lockstep--changed-file-line listed "")
                            (when (> total (length listed))
                              (lockstep--face 'shadow (format "and %d more" (- total (length listed))))))))))

;;;; Tool calls

(defun lockstep--tool-outcome (finished)
  "Return how a call stands, given the data of the event that FINISHED it."
  (let ((summary (lockstep--one-line (plist-get finished :summary) 100)))
    (pcase (plist-get finished :status)
      ((guard (null finished)) (lockstep--face 'warning (lockstep--glyph "…" "...")))
      ;; Its summary is advice for the model.
      ("stale" (lockstep--face 'warning "stale, not applied"))
      ((or "failed" (guard (not (lockstep--true-p (plist-get (plist-get finished :result) :ok)))))
       (lockstep--face 'error (concat (lockstep--glyph "✗" "x") " " summary)))
      (_ (concat (lockstep--face 'success (lockstep--glyph "✓" "ok")) " " (lockstep--face 'shadow summary))))))

(defun lockstep--diff-excerpt (diff)
  "Return the first of the added and removed lines in DIFF."
  (let* ((lines (seq-filter (lambda (line)
                              (and (string-match-p "\\`[-+]" line)
                                   (not (string-match-p "\\`\\(--- [a/\"]\\|\\+\\+\\+ [b/\"]\\)" line))))
                            (split-string (lockstep--plain diff) "\n")))
         (more (- (length lines) lockstep-output-lines)))
    (concat (lockstep--diff-text (mapconcat (lambda (line) (truncate-string-to-width line 300 nil nil t))
                                            (seq-take lines lockstep-output-lines) "\n"))
            (and (> more 0) (lockstep--face 'shadow (format "and %d more\n" more))))))

(defun lockstep--last-lines (text count)
  "Return the last COUNT lines of TEXT, each cut short to fit the window."
  (let* ((window (get-buffer-window nil t))
         (width (if window (max 20 (- (window-body-width window) 6)) 300)))
    (mapconcat (lambda (line) (concat (truncate-string-to-width line width nil nil t) "\n"))
               (last (split-string text "\n" t) count) "")))

(defun lockstep--describe-members (object)
  "Return a line for each member of OBJECT, which came as JSON."
  (if (listp object)
      (cl-loop for (key value) on object by #'cddr
               concat (format "%s: %s\n" (lockstep--plain (substring (symbol-name key) 1))
                              (lockstep--describe-value value)))
    (lockstep--lines (lockstep--describe-value object))))

(defun lockstep--describe-value (value)
  "Return VALUE, which came as JSON, as plain text."
  (cond ((eq value t) "yes")
        ((eq value :json-false) "no")
        ((vectorp value) (mapconcat #'lockstep--describe-value value ", "))
        ((and (consp value) (not (plist-get value :$blob)))
         (concat "(" (string-trim-right (lockstep--describe-members value)) ")"))
        (t (lockstep--plain value))))

(defun lockstep--tool-body (block)
  "Return the text beneath the heading of the tool call in BLOCK."
  (let* ((result (plist-get (lockstep--block-result block) :result))
         (failure (plist-get (plist-get result :error) :message))
         (output (lockstep--terminal-text (or (plist-get result :output) (lockstep--block-text block))))
         (arguments (plist-get (lockstep--block-data block) :arguments)))
    (cond ((not (lockstep--block-open block))
           (if (plist-get result :diff) (lockstep--diff-excerpt (plist-get result :diff))
             (lockstep--face 'shadow (lockstep--last-lines output lockstep-output-lines))))
          ((plist-get result :diff) (lockstep--diff-text (plist-get result :diff)))
          (t (concat (lockstep--face 'shadow (lockstep--describe-members arguments))
                     (cond (failure (lockstep--plain failure))
                           ((or (null result) (plist-member result :output)) output)
                           ((plist-get result :content)
                            (lockstep--describe-value (plist-get result :content)))
                           (t (lockstep--describe-members result))))))))

(cl-defmethod lockstep--render ((_kind (eql 'tool)) block)
  "Return the tool call in BLOCK."
  (let* ((data (lockstep--block-data block))
         (title (lockstep--one-line (or (plist-get data :title) (plist-get data :name))))
         (verb-end (or (string-search " " title) (length title))))
    (concat (lockstep--fold-marker block)
            (lockstep--face 'lockstep-tool (substring title 0 verb-end)) (substring title verb-end) " "
            (lockstep--tool-outcome (lockstep--block-result block)) (lockstep--action-buttons data)
            (lockstep--indent "    " (lockstep--tool-body block)))))

(provide 'lockstep-blocks)
;;; lockstep-blocks.el ends here
