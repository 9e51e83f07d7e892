;;; lint-emacs.el --- Byte-compile and checkdoc the Emacs client  -*- lexical-binding: t; -*-

;;; Commentary:

;; Load this in Emacs with the options -Q --batch.  Any warning fails it.
;; Nothing is written into the repository.

;;; Code:

(require 'bytecomp)
(require 'checkdoc)

(let* ((root (expand-file-name ".." (file-name-directory load-file-name)))
       (folders (list (expand-file-name "clients/emacs" root)
                      (expand-file-name "tests/clients/emacs" root)))
       (files (cons load-file-name
                    (mapcan (lambda (folder) (directory-files folder t "\\`[^.].*\\.el\\'")) folders)))
       (output (make-temp-file "lockstep-lint" t))
       (load-path (append folders load-path))
       (byte-compile-error-on-warn t)
       (byte-compile-dest-file-function
        (lambda (file) (expand-file-name (concat (file-name-base file) ".elc") output)))
       (faults 0)
       (checkdoc-create-error-function
        (lambda (text start &rest _)
          (message "%s:%d: %s" buffer-file-name (line-number-at-pos start) text)
          (setq faults (1+ faults))
          nil)))
  (dolist (file files)
    (unless (byte-compile-file file)
      (setq faults (1+ faults)))
    (checkdoc-file file))
  (delete-directory output t)
  (message "Emacs %s: %d files, %d faults" emacs-version (length files) faults)
  (kill-emacs (min faults 1)))

;;; lint-emacs.el ends here
