;;; lockstep-login.el --- Setting up a model  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Shows the server's questions until there is a model.

;;; Code:

(require 'lockstep-server)

(defun lockstep--login-answer (step)
  "Ask the user the question STEP, and return the answer."
  (let ((prompt (concat (lockstep--one-line (plist-get step :title))
                        (when-let* ((hint (plist-get step :hint)))
                          (format " (%s)" (lockstep--one-line hint 400)))
                        " ")))
    (cond ((plist-get step :options)
           (let ((choices (mapcar (lambda (option)
                                    (cons (string-trim (lockstep--one-line
                                                        (format "%-16s  %s" (plist-get option :label)
                                                                (plist-get option :detail))))
                                          (plist-get option :value)))
                                  (plist-get step :options))))
             (lockstep--choose (format "%s(default %s; TAB lists all) " prompt (caar choices))
                               choices nil (caar choices))))
          ((plist-get step :secret) (read-passwd prompt))
          (t (read-string prompt (plist-get step :suggestion))))))

(defun lockstep--log-in (server)
  "Go through the set-up of SERVER, and return its last step."
  (let ((step (lockstep--call server :setup/next)))
    (while (not (plist-get step :model))
      (setq step (lockstep--call server :setup/next (list :answer (lockstep--login-answer step)))))
    step))

(provide 'lockstep-login)
;;; lockstep-login.el ends here
