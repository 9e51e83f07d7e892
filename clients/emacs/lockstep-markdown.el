;;; lockstep-markdown.el --- Render the Markdown of a reply  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Turns Markdown, finished or not, into a string with faces.  Nothing
;; in it is fetched, evaluated or hidden: a link shows its address, and
;; an image or HTML stays as it was written.

;;; Code:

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

(defconst lockstep--inline-regexp
  (rx (or (seq "`" (group-n 1 (+ (not (any "`")))) "`")
          (seq "**" (group-n 2 (not (any "* ")) (*? nonl)) "**")
          (seq not-word-boundary "*" (group-n 3 alpha (* (not (any "*`")))) "*" not-word-boundary)
          (seq "[" (group-n 4 (+ (not (any "[]")))) "](" (group-n 5 (+ (not (any " ()")))) ")")))
  "Matches code, bold, italics or a link.")

(defvar lockstep--highlighted (make-hash-table :test #'equal)
  "Recently highlighted code, by (MODE . CODE).
A reply is rendered again and again while it streams.")

(defun lockstep--markdown-inline (line)
  "Return LINE with its inline markup rendered."
  (let ((start 0) parts)
    (while (string-match lockstep--inline-regexp line start)
      (let ((code (match-string 1 line)) (bold (match-string 2 line))
            (italic (match-string 3 line)) (label (match-string 4 line))
            (address (match-string 5 line)))
        (push (substring line start (match-beginning 0)) parts)
        (setq start (match-end 0))
        (push (cond (code (lockstep--face 'lockstep-code code))
                    (bold (lockstep--face 'bold (lockstep--markdown-inline bold)))
                    (italic (lockstep--face 'italic italic))
                    (t (concat label (lockstep--face 'shadow (concat " <" address ">")))))
              parts)))
    (apply #'concat (nreverse (cons (substring line start) parts)))))

(defun lockstep--markdown-line (line)
  "Return LINE, which is not code, rendered and with a newline."
  (let ((rest (lambda () (lockstep--markdown-inline (substring line (match-end 0))))))
    (cond ((string-match "\\`#\\{1,6\\} +" line)
           (concat (lockstep--face 'lockstep-heading (funcall rest)) "\n"))
          ((string-match "\\`> ?" line)
           (let ((quoted (funcall rest)))
             (lockstep--indent (lockstep--face 'shadow (lockstep--glyph "│ " "| "))
                               (concat (lockstep--face 'italic quoted) "\n"))))
          ((string-match "\\`\\( *\\)\\(?:[-*+]\\|\\([0-9]+[.)]\\)\\) +" line)
           (let* ((indent (match-string 1 line))
                  (number (match-string 2 line))
                  (item (funcall rest))
                  (marker (concat indent (or number (lockstep--glyph "•" "-")) " ")))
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
    (lockstep--indent
     "  " (lockstep--face 'lockstep-code-block
                          (if (and mode (length< code 20000))
                              (or (gethash key lockstep--highlighted)
                                  (puthash key (or (ignore-errors (lockstep--fontify mode code)) code)
                                           lockstep--highlighted))
                            code)))))

(defun lockstep--markdown (text)
  "Return the Markdown TEXT rendered as whole lines."
  (let (parts fence language code)
    (dolist (line (split-string (string-trim (lockstep--plain text) "\n+") "\r?\n"))
      (cond ((and fence (string-match-p (concat "\\` *" fence "+ *\\'") line))
             (push (lockstep--markdown-code language code) parts)
             (setq fence nil code nil))
            (fence (push line code))
            ((string-match "\\` *\\(```+\\|~~~+\\) *\\([[:alnum:]+#.-]*\\) *\\'" line)
             (setq fence (match-string 1 line)
                   language (downcase (match-string 2 line))))
            (t (push (lockstep--markdown-line line) parts))))
    ;; Still streaming: it is highlighted once it is whole.
    (when fence (push (lockstep--markdown-code nil code) parts))
    (apply #'concat (nreverse parts))))

(provide 'lockstep-markdown)
;;; lockstep-markdown.el ends here
