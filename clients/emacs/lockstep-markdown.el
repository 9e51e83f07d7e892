;;; lockstep-markdown.el --- Render the Markdown of a reply  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Turns Markdown, finished or not, into a string with faces.  Nothing
;; in it is fetched, evaluated or hidden: a link shows its address, and
;; an image or HTML stays as it was written.

;;; Code:

(require 'cl-lib)
(require 'seq)
(require 'lockstep-text)

(defcustom lockstep-code-modes
  '((c-mode "c" "h") (c++-mode "cpp" "c++" "cc" "hpp") (css-mode "css")
    (diff-mode "diff" "patch") (go-mode "go") (java-mode "java")
    (js-mode "js" "javascript" "json" "jsonc" "ts" "typescript")
    (lisp-data-mode "el" "elisp" "emacs-lisp" "lisp") (lua-mode "lua")
    (python-mode "py" "python") (ruby-mode "rb" "ruby") (rust-mode "rs" "rust")
    (sh-mode "sh" "bash" "shell" "zsh") (sql-mode "sql") (conf-toml-mode "toml"))
  "The major modes that highlight blocks of code, each with its languages.
They are run, without their hooks, on text that a model wrote.  So list
none that evaluates what it reads, as Org mode can."
  :type '(alist :key-type symbol :value-type (repeat string))
  :risky t :group 'lockstep)

(defconst lockstep--longest-highlighted 20000
  "How many characters a block of code may have to be highlighted.")

(defconst lockstep--entities
  '(("amp" . "&") ("lt" . "<") ("gt" . ">") ("quot" . "\"") ("apos" . "'") ("#39" . "'")
    ("nbsp" . " ") ("copy" . "©") ("mdash" . "—") ("ndash" . "–") ("hellip" . "…") ("rarr" . "→"))
  "The HTML entities that models write, with their text.")

(defconst lockstep--inline-regexp
  (rx (or (seq "`" (group-n 1 (+ (not (any "`")))) "`")
          (seq "**" (group-n 2 (not (any "* ")) (*? nonl)) "**")
          (seq (or bol not-word-boundary) "__" (group-n 2 alnum (*? nonl)) "__" (group-n 7 (or eol (not alnum))))
          (seq (or bol not-word-boundary) "*" (group-n 3 alpha (* (not (any "*`")))) "*"
               (or eol not-word-boundary))
          (seq "[" (group-n 4 (+ (not (any "[]")))) "](" (group-n 5 (+ (not (any " ()")))) ")")
          (seq "&" (group-n 6 (** 2 6 (any alnum "#"))) ";")))
  "Matches code, bold, italics, a link or an entity.")

(defconst lockstep--place-regexp
  (rx (group (** 1 300 (any alnum "_./@+-")) "." alpha (** 0 11 alnum)) ":" (group (** 1 9 digit)))
  "Matches a file and a line in it, such as src/a.c:12.")

(defconst lockstep--file-target-regexp
  (rx bos (? "file://") (group (+ (not (any ":#?")))) (? (or ":" "#L") (group (** 1 9 digit)))
      (* (any digit "-:LC")) eos)
  "Matches the address of a link to a file.  It cannot name a remote one.")

(defvar lockstep--highlighted (make-hash-table :test #'equal)
  "Recently highlighted code, by (MODE . CODE).
A reply is rendered several times while it streams.")

(defun lockstep--file-button (label name line)
  "Return LABEL as a button that visits the file NAME at LINE, a string or nil."
  (lockstep--button
   label (lambda ()
           (let ((file (expand-file-name (concat (and (file-name-absolute-p name) (file-remote-p default-directory))
                                                 name))))
             (unless (file-regular-p file)
               (user-error "There is no file %s" file))
             (find-file-other-window file)
             (when line
               (widen)
               (goto-char (point-min))
               (forward-line (1- (string-to-number line))))))))

(defun lockstep--link-places (text)
  "Return TEXT with a button for each FILE:LINE in it."
  (if (not (string-match-p ":[0-9]" text))
      text
    (replace-regexp-in-string
     lockstep--place-regexp
     (lambda (place) (lockstep--file-button place (match-string 1 place) (match-string 2 place)))
     text t t)))

(defun lockstep--markdown-link (label address)
  "Return the link with LABEL to ADDRESS, as a button if that is a file."
  (concat (if (string-match lockstep--file-target-regexp address)
              (lockstep--file-button label (match-string 1 address) (match-string 2 address))
            label)
          (lockstep--face 'shadow (concat " <" address ">"))))

(defun lockstep--markdown-inline (line)
  "Return LINE with its inline markup rendered."
  (let ((start 0) parts)
    (while (string-match lockstep--inline-regexp line start)
      (let ((code (match-string 1 line)) (bold (match-string 2 line))
            (italic (match-string 3 line)) (label (match-string 4 line))
            (address (match-string 5 line)) (entity (match-string 6 line))
            (before (substring line start (match-beginning 0))))
        (setq start (or (match-beginning 7) (match-end 0)))
        (push (lockstep--link-places before) parts)
        (push (cond (code (lockstep--face 'lockstep-code (lockstep--link-places code)))
                    (bold (lockstep--face 'bold (lockstep--markdown-inline bold)))
                    (italic (lockstep--face 'italic italic))
                    (entity (or (cdr (assoc entity lockstep--entities)) (concat "&" entity ";")))
                    (t (lockstep--markdown-link label address)))
              parts)))
    (apply #'concat (nreverse (cons (lockstep--link-places (substring line start)) parts)))))

(defun lockstep--markdown-table (lines)
  "Return the table with LINES, last first, with its columns aligned.
One that is too wide for the chat has a line for each cell instead."
  (let* ((rows (mapcar (lambda (line)
                         (mapcar (lambda (cell)
                                   (lockstep--markdown-inline (string-replace "\u2028" "|" (string-trim cell))))
                                 ;; Plain text has no U+2028, so it can stand for an escaped bar.
                                 (split-string (string-trim (string-replace "\\|" "\u2028" line) " *|" "| *")
                                               "|")))
                       (seq-remove (lambda (line) (string-match-p "\\`[ |:]*-[-|: ]*\\'" line))
                                   (reverse lines))))
         (head (mapcar (lambda (cell) (lockstep--face 'bold cell)) (car rows)))
         (widths (cl-loop for column below (apply #'max 0 (mapcar #'length rows))
                          collect (cl-loop for row in rows maximize (string-width (or (nth column row) "")))))
         (window (get-buffer-window nil t)))
    (if (and (cdr rows) (> (apply #'+ (* 2 (length widths)) widths) (if window (window-body-width window) 80)))
        (mapconcat (lambda (row)
                     (cl-loop for cell in row for column from 0
                              concat (concat (nth column head) ": " cell "\n")))
                   (cdr rows) "\n")
      (mapconcat (lambda (row)
                   (concat (string-trim-right
                            (cl-loop for cell in row for width in widths
                                     concat (concat cell (make-string (- (+ width 2) (string-width cell)) ?\s))))
                           "\n"))
                 (cons head (cdr rows)) ""))))

(defun lockstep--markdown-line (line)
  "Return LINE, which is not code, rendered and with a newline."
  (let ((rest (lambda () (lockstep--markdown-inline (substring line (match-end 0))))))
    (cond ((string-match "\\`#\\{1,6\\} +" line)
           (concat (lockstep--face 'lockstep-heading (funcall rest)) "\n"))
          ((string-match "\\`> ?" line)
           (let ((quoted (funcall rest)))
             (lockstep--indent (lockstep--face 'shadow (lockstep--glyph "│ " "| "))
                               (concat (lockstep--face 'italic quoted) "\n"))))
          ((string-match "\\`\\( *\\)\\(?:[-*+]\\|\\([0-9]+[.)]\\)\\) +\\(?:\\[\\([ xX]\\)\\] \\)?" line)
           (let* ((indent (match-string 1 line))
                  (number (match-string 2 line))
                  (box (match-string 3 line))
                  (item (funcall rest))
                  (bullet (pcase box
                            ('nil (if number "" (lockstep--glyph "• " "- ")))
                            (" " (lockstep--glyph "☐ " "[ ] "))
                            (_ (lockstep--glyph "☑ " "[x] "))))
                  (marker (concat indent number (and number " ") bullet)))
             (propertize (concat marker item "\n") 'wrap-prefix (make-string (length marker) ?\s))))
          (t (concat (lockstep--markdown-inline line) "\n")))))

(defun lockstep--code-mode (language)
  "Return the major mode that may highlight LANGUAGE, if it is installed."
  (car (seq-find (lambda (entry) (and (member language (cdr entry)) (fboundp (car entry))))
                 (default-value 'lockstep-code-modes))))

(defun lockstep--fontify (mode code)
  "Return CODE with the faces that MODE gives it, and no other property."
  (with-temp-buffer
    (insert code)
    (let ((inhibit-message t) (enable-local-variables nil))
      (delay-mode-hooks (funcall mode))
      (font-lock-ensure))
    (let ((result (copy-sequence code)) (start (point-min)))
      (while (< start (point-max))
        (let ((end (next-single-property-change start 'face nil (point-max))))
          (put-text-property (1- start) (1- end) 'face (get-text-property start 'face) result)
          (setq start end)))
      result)))

(defun lockstep--markdown-code (language lines)
  "Return the block of code with LINES, last first, highlighted as LANGUAGE."
  (let* ((code (mapconcat (lambda (line) (concat line "\n")) (reverse lines) ""))
         (mode (lockstep--code-mode language))
         (key (cons mode code)))
    (when (> (hash-table-count lockstep--highlighted) 100)
      (clrhash lockstep--highlighted))
    (propertize
     (lockstep--indent
      "  " (lockstep--face 'lockstep-code-block
                           (if (and mode (length< code lockstep--longest-highlighted))
                               (or (gethash key lockstep--highlighted)
                                   (puthash key (or (ignore-errors (lockstep--fontify mode code)) code)
                                            lockstep--highlighted))
                             code)))
     'lockstep-code t)))

(defun lockstep--fence-after (line fence)
  "Return the fence that is open after LINE, if FENCE was before it.
A fence is nil or (MARKS . LANGUAGE)."
  (cond ((not (string-match "\\` *\\(```+\\|~~~+\\) *\\([[:alnum:]+#.-]*\\)[ \r]*\\'" line)) fence)
        ((null fence) (cons (match-string 1 line) (downcase (match-string 2 line))))
        ((not (and (string-prefix-p (car fence) (match-string 1 line)) (equal (match-string 2 line) "")))
         fence)))

(defun lockstep--table-row-p (line)
  "Return non-nil if LINE could be a row of a table."
  (string-match-p "\\` *|.*| *\r?\\'" line))

(defun lockstep--markdown-lines (lines fence)
  "Return the plain LINES rendered, if FENCE is open before them."
  (let (parts code table)
    (dolist (line lines)
      (let ((next (lockstep--fence-after line fence))
            (row (and (not fence) (lockstep--table-row-p line))))
        (when (and table (not row))
          (push (lockstep--markdown-table (cl-shiftf table nil)) parts))
        (cond (row (push line table))
              ((and fence next) (push line code))
              (fence (push (lockstep--markdown-code (cdr fence) (cl-shiftf code nil)) parts))
              ((not next) (push (lockstep--markdown-line line) parts)))
        (setq fence next)))
    (when table (push (lockstep--markdown-table table) parts))
    ;; Still streaming: it is highlighted once it is whole.
    (when fence (push (lockstep--markdown-code nil code) parts))
    (apply #'concat (nreverse parts))))

(defun lockstep--markdown (text)
  "Return the Markdown TEXT rendered as whole lines."
  (lockstep--markdown-lines (split-string (string-trim (lockstep--plain text) "\n+") "\r?\n") nil))

(defun lockstep--markdown-from (text index fence)
  "Render the growing TEXT from INDEX, where FENCE is open.
Return (SETTLED REST INDEX FENCE): the lines that more text will leave as
they are, the others, and where those begin.  Return nil if FENCE has
closed, since the code before INDEX can now be highlighted."
  (when (zerop index) (setq index (or (string-match-p "[^\n]" text) 0)))
  (let* ((lines (nreverse (split-string (string-trim-right (substring text index)) "\n")))
         (rest (list (pop lines)))
         (next fence)
         (render (lambda (lines fence)
                   (lockstep--markdown-lines
                    (mapcar (lambda (line) (lockstep--plain (string-remove-suffix "\r" line))) lines) fence)))
         closed)
    ;; Another row can widen every column.
    (while (and lines (lockstep--table-row-p (car lines))) (push (pop lines) rest))
    (dolist (line (setq lines (nreverse lines)))
      (setq index (+ index (length line) 1)
            next (lockstep--fence-after line next)
            closed (or closed (and fence (not next)))))
    (unless closed (list (funcall render lines fence) (funcall render rest next) index next))))

(defun lockstep--markdown-limit (fence)
  "Return the length at which a growing text is cut, if FENCE is open at its end."
  (if fence lockstep--longest-highlighted 4000))

(defun lockstep--markdown-break (text)
  "Return where the growing TEXT can be cut, so that its start is drawn only once.
That is nil or (INDEX BLANK FENCE): whether a blank line comes before
INDEX, and the marks of the fence that is open there."
  (let ((start 0) fence blank forced)
    (while (when-let* ((end (string-search "\n" text start)))
             (let ((line (substring text start end)))
               (setq fence (lockstep--fence-after line fence) start (1+ end))
               (cond ((not (string-blank-p line)) (setq forced (list start nil (car fence))))
                     ((and forced (not fence)) (setq blank (list start t nil))))
               t)))
    (or blank (and (length> text (lockstep--markdown-limit fence)) forced))))

(provide 'lockstep-markdown)
;;; lockstep-markdown.el ends here
