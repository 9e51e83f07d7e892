;;; lockstep-complete.el --- Complete /templates and @mentions  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The server matches and ranks mentions, so they have a completion style
;; that passes its answer on as it is.

;;; Code:

(require 'lockstep-server)

(defconst lockstep--completion-functions '(lockstep--complete-template lockstep--complete-mention)
  "The value of `completion-at-point-functions' where a prompt is written.")

(defun lockstep--templates (server)
  "Return the prompt templates of SERVER as (\"/NAME\" . DESCRIPTION)."
  (mapcar (lambda (template)
            (cons (concat "/" (lockstep--one-line (plist-get template :name)))
                  (lockstep--one-line (plist-get template :description))))
          (plist-get (ignore-error user-error (lockstep--call server :prompt/list)) :prompts)))

(defun lockstep--complete-template ()
  "Complete the name of a template at the start of a prompt."
  (let ((start (if (minibufferp) (minibuffer-prompt-end) (point-min))))
    (when (string-match-p "\\`/[^ \n]*\\'" (buffer-substring start (point)))
      (let ((templates (lockstep--templates (lockstep--current-server))))
        (list start (point) templates
              :annotation-function (lambda (name) (concat " " (cdr (assoc name templates)))))))))

(defun lockstep--mentions (server text)
  "Return the completions from SERVER for TEXT, which begins with @."
  (mapcar (lambda (item) (propertize (plist-get item :insertText) 'lockstep-item item))
          (plist-get (lockstep--call server :context/complete
                                     (list :query (lockstep--unicode (string-replace "\"" "" (substring text 1)))))
                     :items)))

(defun lockstep--mention-table (server)
  "Return a completion table for the mentions of SERVER."
  (let ((cache (make-hash-table :test #'equal)))
    (lambda (text _predicate action)
      (cond ((eq action 'metadata)
             '(metadata (category . lockstep-mention)
                        (display-sort-function . identity) (cycle-sort-function . identity)))
            ((and (memq action '(nil t lambda)) (string-prefix-p "@" text))
             (let ((offers (or (gethash text cache) (puthash text (lockstep--mentions server text) cache))))
               (pcase action
                 ('t (copy-sequence offers))
                 ('lambda (and (member text offers) t))
                 (_ (cond ((cdr offers) text) ((equal (car offers) text) t) (t (car offers)))))))))))

(defun lockstep--try-mention (text table predicate point)
  "Complete TEXT if TABLE has one offer for it.  PREDICATE and POINT are as usual."
  (let ((result (funcall table text predicate nil)))
    (if (stringp result)
        (cons (substring-no-properties result) (if (equal result text) point (length result)))
      result)))

(defun lockstep--all-mentions (text table predicate _point)
  "Return every completion in TABLE for TEXT, given PREDICATE."
  (funcall table text predicate t))

(add-to-list 'completion-styles-alist
             '(lockstep-mention lockstep--try-mention lockstep--all-mentions "Matching by Lockstep's server."))
(add-to-list 'completion-category-defaults '(lockstep-mention (styles lockstep-mention)))

(defun lockstep--mention-note (offer)
  "Say what OFFER is, unless it is plainly a file or folder."
  (let ((item (get-text-property 0 'lockstep-item offer)))
    (when-let* ((note (or (plist-get item :detail)
                          (car (member (plist-get item :kind) '("symbol" "resource"))))))
      (concat "  " (lockstep--one-line note 60)))))

(defun lockstep--complete-mention ()
  "Complete the @mention before point."
  (let ((before (buffer-substring-no-properties (line-beginning-position) (point))))
    (when (string-match "\\(?:\\`\\|[ \t(]\\)\\(@\\(?:!?\"[^\"]*\\|[^ \t\"]*\\)\\)\\'" before)
      (list (- (point) (length (match-string 1 before))) (point)
            (lockstep--mention-table (lockstep--current-server))
            :annotation-function #'lockstep--mention-note
            :company-prefix-length t))))

(provide 'lockstep-complete)
;;; lockstep-complete.el ends here
