;;; lockstep-text.el --- Faces, and safe display of outside text  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; What a model, file or command wrote passes through `lockstep--plain'
;; before it is shown.

;;; Code:

(require 'ansi-color)
(require 'button)
(require 'diff-mode)
(require 'subr-x)

(defgroup lockstep nil
  "A coding agent that works in your buffers while you type."
  :group 'tools
  :prefix "lockstep-")

(defface lockstep-user '((t :inherit font-lock-keyword-face :weight bold))
  "Face for the heading of your prompts.")

(defface lockstep-tool '((t :inherit font-lock-function-name-face))
  "Face for the name of a tool.")

(defface lockstep-heading '((t :inherit font-lock-type-face :weight bold))
  "Face for headings in a reply.")

(defface lockstep-code '((t :inherit (fixed-pitch font-lock-constant-face)))
  "Face for code within a line of a reply.")

(defface lockstep-code-block
  '((((class color) (min-colors 88) (background dark))
     :inherit fixed-pitch :background "gray15" :extend t)
    (((class color) (min-colors 88) (background light))
     :inherit fixed-pitch :background "gray94" :extend t)
    (t :inherit fixed-pitch))
  "Face for blocks of code, and for commands that await approval.")

(defconst lockstep--deceptive-regexp
  "[\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
  "Matches a character that is invisible or reorders its neighbours.
Emacs already spells out control characters.")

(defun lockstep--plain (value)
  "Return VALUE, which came from the server, as text that hides nothing."
  (cond ((stringp value)
         (replace-regexp-in-string
          lockstep--deceptive-regexp
          (lambda (match) (format "<U+%04X>" (aref match 0)))
          (substring-no-properties value) t t))
        ((null value) "")
        ((and (consp value) (plist-get value :$blob))
         (format "[%s of text]" (file-size-human-readable (plist-get value :size) 'iec " ")))
        (t (lockstep--plain (format "%s" value)))))

(defun lockstep--one-line (value &optional width)
  "Return VALUE as plain text on one line, of at most WIDTH columns."
  (truncate-string-to-width
   (replace-regexp-in-string "[\n\r\t ]+" " " (string-trim (lockstep--plain value)))
   (or width 200) nil nil (lockstep--glyph "…" "...")))

(defun lockstep--terminal-text (value)
  "Return a command's output VALUE without colours or overwritten lines."
  (let ((ansi-color-context nil))
    (thread-last (ansi-color-filter-apply (lockstep--plain value))
      (replace-regexp-in-string "\r+$" "")
      (replace-regexp-in-string "^.*\r" ""))))

(defun lockstep--glyph (fancy ascii)
  "Return the string FANCY if it can be displayed, and otherwise ASCII."
  (if (char-displayable-p (aref fancy 0)) fancy ascii))

(defun lockstep--face (face text)
  "Return a copy of TEXT with FACE beneath any faces that it has."
  (let ((copy (copy-sequence text)))
    (add-face-text-property 0 (length copy) face t copy)
    copy))

(defun lockstep--lines (text)
  "Return TEXT, ending in a newline unless it is empty."
  (if (or (string-empty-p text) (string-suffix-p "\n" text)) text (concat text "\n")))

(defun lockstep--indent (prefix text)
  "Return the lines of TEXT, displayed behind PREFIX.
The prefix is not part of the text, so it is not copied with it."
  (propertize (lockstep--lines text) 'line-prefix prefix 'wrap-prefix prefix))

(defun lockstep--button (label action)
  "Return LABEL as a button for ACTION, a function of no arguments."
  (propertize label 'button t 'category 'default-button 'follow-link t
              'action (lambda (_button) (funcall action))))

(defun lockstep--diff-text (diff)
  "Return the unified DIFF as plain text with the faces of Diff mode."
  (mapconcat (lambda (line)
               (propertize (concat (string-remove-suffix "\r" line) "\n")
                           'face (pcase (string-to-char line)
                                   (?+ 'diff-added)
                                   (?- 'diff-removed)
                                   (?@ 'diff-hunk-header))))
             (split-string (lockstep--plain diff) "\n" t) ""))

(defun lockstep--choose (prompt choices &optional shortcuts default)
  "Ask with PROMPT for a label of CHOICES, an alist, and return its value.
SHORTCUTS are more choices, which are accepted but not listed.
An empty answer means the label DEFAULT."
  (let ((table (lambda (string predicate action)
                 (if (eq action 'metadata)
                     '(metadata (display-sort-function . identity) (cycle-sort-function . identity))
                   (complete-with-action action (if (assoc string shortcuts) shortcuts choices)
                                         string predicate)))))
    (cdr (or (assoc (completing-read prompt table nil t nil nil default) (append choices shortcuts))
             (user-error "Nothing was chosen")))))

(defmacro lockstep--collecting-less (&rest body)
  "Run BODY, which may make much garbage, with few pauses to collect it."
  (declare (indent 0) (debug t))
  `(let ((gc-cons-threshold (max gc-cons-threshold (* 32 1024 1024)))) ,@body))

(defun lockstep--counted (count noun)
  "Return COUNT and NOUN, in the plural if need be."
  (format "%d %s%s" count noun (if (= count 1) "" "s")))

(defun lockstep--true-p (value)
  "Return non-nil if VALUE is JSON's true."
  (eq value t))

(defun lockstep--present (&rest plist)
  "Return PLIST without the members that are nil."
  (let (result)
    (while plist
      (let ((key (pop plist)) (value (pop plist)))
        (when value (setq result (nconc result (list key value))))))
    result))

(provide 'lockstep-text)
;;; lockstep-text.el ends here
