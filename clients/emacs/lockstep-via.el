;;; lockstep-via.el --- Projects whose files are on another machine  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The program always starts on this machine, which holds the keys.  For a
;; Tramp project, or one that `lockstep-via' names, it is told how to reach
;; the files, and runs the server beside them.

;;; Code:

(require 'lockstep-connection)

(declare-function tramp-compute-multi-hops "tramp")
(declare-function tramp-dissect-file-name "tramp")

(defcustom lockstep-via nil
  "The folders whose projects have their server on another machine.
Each is (FOLDER COMMAND) or (FOLDER COMMAND REMOTE-FOLDER).  COMMAND, such
as \"ssh HOST\", runs a program there, and REMOTE-FOLDER is the name of
FOLDER there, if that differs.  A Tramp folder needs an entry only if its
command cannot be worked out from its name.  A change takes effect at
`lockstep-restart'.  File-local and directory-local values are ignored."
  :type '(repeat (list (directory :tag "Folder") (string :tag "Command")
                       (option (string :tag "Remote folder"))))
  :risky t :group 'lockstep)

(add-to-list 'ignored-local-variables 'lockstep-via)

(defun lockstep--tramp-words (root)
  "Return the words of a command that reaches the Tramp folder ROOT, if known."
  (pcase-let ((user (file-remote-p root 'user))
              (`(,host ,port) (split-string (file-remote-p root 'host) "#")))
    (unless (or (string-prefix-p "-" host) (cdr (tramp-compute-multi-hops (tramp-dissect-file-name root))))
      (pcase (file-remote-p root 'method)
        ((or "ssh" "sshx" "scp" "scpx" "rsync" "sftp" "sshfs")
         `("ssh" ,@(and user (list "-l" user)) ,@(and port (list "-p" port)) ,(string-trim host "\\[" "]")))
        ((and (or "docker" "dockercp" "podman" "podmancp") method)
         `(,(string-remove-suffix "cp" method) "exec" "-i" ,@(and user (list "-u" user)) ,host))
        ;; With these signs, the name also holds a container or a namespace.
        ((and (or "kubernetes" "kubectl") (guard (not (string-match-p "[.%]" host))))
         (let ((context (bound-and-true-p tramp-kubernetes-context))
               (namespace (bound-and-true-p tramp-kubernetes-namespace)))
           `("kubectl" ,@(and context (list "--context" context))
             ,@(and namespace (list "--namespace" namespace)) "exec" "-i" ,host "--")))))))

(defun lockstep--via-entry (root)
  "Return the innermost entry of `lockstep-via' that covers ROOT, if any.
Its folder is absolute, and ends in a slash."
  (car (seq-sort-by
        (lambda (entry) (length (car entry))) #'>
        (cl-loop for entry in (default-value 'lockstep-via)
                 unless (and (proper-list-p entry) (<= 2 (length entry) 3) (seq-every-p #'stringp entry)
                             (file-name-absolute-p (car entry)))
                 do (user-error "Each of lockstep-via must be like (\"/folder\" \"ssh HOST\" \"/folder/there\")")
                 ;; The true name of another host's folder would take a connection to it.
                 for folder = (and (equal (file-remote-p (car entry)) (file-remote-p root))
                                   (file-name-as-directory (file-truename (car entry))))
                 when (and folder (string-prefix-p folder root)) collect (cons folder (cdr entry))))))

(defun lockstep--via-arguments (root)
  "Return the arguments that put the server beside ROOT, or nil if that is here."
  (pcase (or (lockstep--via-entry root)
             (and (file-remote-p root)
                  (list root (mapconcat
                              #'shell-quote-argument
                              (or (with-temp-buffer (lockstep--tramp-words root))
                                  (user-error "Say in lockstep-via which command reaches %s" (file-remote-p root)))
                              " "))))
    (`(,folder ,command . ,there)
     (list "--via" command "--map"
           (concat (directory-file-name folder) "="
                   (directory-file-name (or (car there) (file-local-name folder))))))))

;;;; What the program says and asks

(cl-defmethod lockstep--on-notification (server (_method (eql 'remote/status)) params)
  "Note how SERVER stands with the other machine, as PARAMS say."
  (let ((before (plist-get (cl-shiftf (lockstep--server-remote server) params) :state))
        (state (plist-get params :state)))
    (when (and (not (equal before state)) (member "reconnecting" (list before state)))
      (lockstep--notice server (if (equal state "connected") "info" "warning") (plist-get params :message)))
    (force-mode-line-update t)))

(defun lockstep--offer-result (offer)
  "Return the answer to OFFER, or a `lockstep--later' while it has none."
  (if (plist-member offer :chosen) (plist-get offer :chosen)
    (lockstep--later (lambda () (lockstep--offer-result offer)))))

(cl-defmethod lockstep--on-request (server (_method (eql 'window/showMessageRequest)) params)
  "Keep the question in PARAMS from SERVER, which never takes the keyboard unasked."
  (setf (lockstep--server-offer server) params)
  (lockstep--notice server "warning"
                    (concat (substitute-command-keys "Answer with \\[lockstep-answer]: ") (plist-get params :message)))
  (force-mode-line-update t)
  (lockstep--offer-result params))

(defun lockstep--answer-offer (server)
  "Ask the user the open question of SERVER.  Quitting dismisses it."
  (let* ((offer (cl-shiftf (lockstep--server-offer server) nil))
         (choices (mapcar (lambda (action) (cons (lockstep--one-line (plist-get action :title)) action))
                          (plist-get offer :actions)))
         chosen)
    (unwind-protect
        (when choices
          (setq chosen (lockstep--choose (format "%s (%s) " (lockstep--one-line (plist-get offer :message) 400)
                                                 (mapconcat #'car choices ", "))
                                         choices)))
      (nconc offer (list :chosen chosen))
      (force-mode-line-update t))))

(provide 'lockstep-via)
;;; lockstep-via.el ends here
