;;; lockstep-blocks.el --- How each part of a conversation looks  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; A chat is a list of blocks.  This file turns a block into text.

;;; Code:

(require 'cl-lib)
(require 'lockstep-markdown)

(defcustom lockstep-output-lines 6
  "How many of the last lines of a command's output show while it is folded."
  :type 'natnum :group 'lockstep)

(cl-defstruct (lockstep--block (:constructor lockstep--make-block) (:copier nil))
  "A part of a conversation."
  kind
  (data nil :documentation "The data of the event that began it.")
  (text "" :documentation "What was streamed, or its final form.")
  (result nil :documentation "How a tool call or an approval ended.")
  (open nil :documentation "Non-nil if it is unfolded.")
  (left-out nil :documentation "The ids of the hunks that the user has turned off."))

(cl-defgeneric lockstep--render (kind block)
  "Return BLOCK, which is of KIND, as whole lines.")

(defun lockstep--insert-block (block)
  "Insert BLOCK, with a blank line around a prompt or a reply."
  (let* ((kind (lockstep--block-kind block))
         (gap (if (memq kind '(user reply)) "\n" "")))
    (insert (if (eq (char-before (1- (point))) ?\n) "" gap) (lockstep--render kind block) gap)))

(defun lockstep--fold-marker (block)
  "Return the sign of whether BLOCK is folded."
  (propertize (if (lockstep--block-open block) (lockstep--glyph "▾ " "- ") (lockstep--glyph "▸ " "+ "))
              'face 'shadow 'mouse-face 'highlight 'help-echo "mouse-1, TAB: Fold or unfold"
              'keymap '(keymap (mouse-1 . lockstep-chat-toggle))))

(defun lockstep--attachment-label (item)
  "Return a line that names ITEM, which was attached to a prompt."
  (concat "@" (lockstep--one-line (or (plist-get item :path) (plist-get item :uri)))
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

(cl-defmethod lockstep--render ((_kind (eql 'notice)) block)
  "Return the notice in BLOCK, and a button for each of its actions."
  (let ((data (lockstep--block-data block)))
    (concat (lockstep--face (pcase (plist-get data :level) ("error" 'error) ("warning" 'warning) (_ 'shadow))
                            (lockstep--plain (plist-get data :message)))
            (mapconcat (pcase-lambda (`(,label . ,command))
                         (concat "  " (lockstep--button label (lambda () (call-interactively command)))))
                       (plist-get data :actions) "")
            "\n")))

;;;; Tool calls

(defun lockstep--patch-paths (arguments)
  "Return the files that the patch with ARGUMENTS names."
  (let ((files (plist-get arguments :files))
        (patch (plist-get arguments :patch)))
    (cond ((vectorp files) (mapcar (lambda (file) (and (listp file) (plist-get file :path))) files))
          ((stringp patch)
           (cl-loop for line in (split-string patch "\n")
                    when (string-match "\\`\\*\\*\\* [[:alpha:]]+ File: \\(.*\\)" line)
                    collect (match-string 1 line))))))

(defun lockstep--tool-subject (arguments)
  "Return a few words for what a call with ARGUMENTS is about.
A model wrote them, so they may have any shape."
  (lockstep--one-line
   (if (listp arguments)
       (or (seq-some (lambda (key) (plist-get arguments key)) '(:command :pattern :path :glob :handle))
           (mapconcat #'lockstep--plain (lockstep--patch-paths arguments) ", "))
     arguments)
   80))

(defun lockstep--tool-outcome (result)
  "Return a word or two for how the call with RESULT stands."
  (let ((code (plist-get result :exitCode))
        (outcome (plist-get result :outcome)))
    (cond ((null result) (lockstep--face 'warning (lockstep--glyph "…" "...")))
          ((not (lockstep--true-p (plist-get result :ok)))
           (lockstep--face 'error (lockstep--one-line (plist-get (plist-get result :error) :code))))
          ((and outcome (not (equal outcome "exited")))
           (lockstep--face 'warning (lockstep--one-line outcome)))
          ((and code (not (eql code 0))) (lockstep--face 'error (format "exit %s" code)))
          (t (lockstep--face 'success (lockstep--glyph "✓" "ok"))))))

(defun lockstep--last-lines (text count)
  "Return the last COUNT lines of TEXT, each cut short if it is very long."
  (mapconcat (lambda (line) (concat (truncate-string-to-width line 300 nil nil t) "\n"))
             (last (split-string text "\n" t) count) ""))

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
  (let* ((result (lockstep--block-result block))
         (failure (plist-get (plist-get result :error) :message))
         (output (lockstep--terminal-text (or (plist-get result :output) (lockstep--block-text block))))
         (arguments (plist-get (lockstep--block-data block) :arguments)))
    (cond ((not (lockstep--block-open block))
           (lockstep--face 'shadow (if failure (lockstep--one-line failure 100)
                                     (lockstep--last-lines output lockstep-output-lines))))
          ((plist-get result :diff) (lockstep--diff-text (plist-get result :diff)))
          (t (concat (lockstep--face 'shadow (lockstep--describe-members arguments))
                     (cond (failure (lockstep--plain failure))
                           ((or (null result) (plist-member result :output)) output)
                           ((plist-get result :content)
                            (lockstep--describe-value (plist-get result :content)))
                           (t (lockstep--describe-members result))))))))

(cl-defmethod lockstep--render ((_kind (eql 'tool)) block)
  "Return the tool call in BLOCK."
  (let ((data (lockstep--block-data block)))
    (concat (lockstep--fold-marker block)
            (lockstep--face 'lockstep-tool (lockstep--one-line (plist-get data :name))) " "
            (lockstep--tool-subject (plist-get data :arguments)) " "
            (lockstep--tool-outcome (lockstep--block-result block)) "\n"
            (lockstep--indent "    " (lockstep--tool-body block)))))

(provide 'lockstep-blocks)
;;; lockstep-blocks.el ends here
