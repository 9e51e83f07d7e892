;;; lockstep-project.el --- Projects, and the buffers that belong to them  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; What is kept for each project's server, and how a buffer finds its own.

;;; Code:

(require 'cl-lib)
(require 'project)
(require 'seq)
(require 'url-util)
(require 'vc-hooks)
(require 'lockstep-text)

(cl-defstruct (lockstep--server (:constructor lockstep--make-server) (:copier nil))
  "A project's server.  It outlives each of its processes."
  root connection log
  (state 'stopped :documentation "One of `starting', `ready' and `stopped'.")
  (failure nil :documentation "Why it is stopped, unless the user stopped it.")
  (deaths nil :documentation "When it died lately.")
  (documents (make-hash-table :test #'eq) :documentation "By buffer.")
  (waits nil :documentation "Why its changes to buffers are waiting, as (KEY . REASON).")
  (methods nil :documentation "The names of the methods that it has.")
  (states (make-hash-table :test #'equal) :documentation "The last `session/state' of each session, by id.")
  (streams (make-hash-table :test #'equal) :documentation "Each unfinished reply's deltas, by session id.")
  (unsent (make-hash-table :test #'equal) :documentation "What is not yet sent, by session id.")
  (marks (make-hash-table :test #'equal) :documentation "Its answers to `marks/list', by true file name.")
  (rewrites nil :documentation "Its rewrites as (SESSION-ID . OVERLAY), with no overlay once ended.")
  (redos nil :documentation "Functions that take back each undo or rewind, newest first.")
  (language-servers nil :documentation "Non-nil if it was told that there is a language server.")
  (summaries (make-hash-table :test #'equal) :documentation "Its drafts and sub-agents as last listed, by id.")
  (listing 0 :documentation "The number of the request that those are from.")
  (steps (make-hash-table :test #'equal) :documentation "What each of those did last, by id.")
  (children nil :documentation "Its running sub-agents, as ((PARENT-ID . CALL-ID) . ID).")
  (remote nil :documentation "The last `remote/status', if it runs on another machine.")
  (offer nil :documentation "The params of its `window/showMessageRequest' that awaits an answer.")
  list-timer sandbox session)

(defvar lockstep--servers nil
  "The servers of all projects.")

(defvar-local lockstep--buffer-server nil
  "The server that this chat, input or review buffer belongs to.")
(put 'lockstep--buffer-server 'permanent-local t)

(defvar lockstep--tramp-roots (make-hash-table :test #'equal)
  "The project root of each Tramp directory, since finding it takes the network.")

(defun lockstep--fail (text)
  "Signal a `user-error' with TEXT, which may have come from the server."
  (user-error "%s" (lockstep--plain text)))

(defun lockstep--project-root (directory)
  "Return the root of the project of DIRECTORY, or else DIRECTORY.
Commands may write anywhere under it, so a repository has no say:
`project-vc-extra-root-markers' could name the home directory."
  (or (gethash directory lockstep--tramp-roots)
      (with-temp-buffer
        (let* ((enable-dir-local-variables nil)
               (vc-file-prop-obarray (obarray-make)) ; Where project.el caches its answers.
               (project (project-current nil directory))
               (root (file-name-as-directory (file-truename (if project (project-root project) directory)))))
          (if (file-remote-p directory) (puthash directory root lockstep--tramp-roots) root)))))

(defun lockstep--tramp-host (server)
  "Return the Tramp prefix of the project of SERVER, or nil if it has none."
  (file-remote-p (lockstep--server-root server)))

(defun lockstep--add-server (root)
  "Return a new server for ROOT, asking first if the user's home is in it."
  (when (and (file-in-directory-p (concat (file-remote-p root) "~") root)
             (not (yes-or-no-p (format "Let the agent read and write all of %s? " root))))
    (user-error "Visit a file of your project first"))
  (car (push (lockstep--make-server :root root) lockstep--servers)))

(defun lockstep--current-server ()
  "Return the server of the current buffer's project, running or not."
  (dolist (variable '(default-directory lockstep--buffer-server lockstep--servers))
    (when (assq variable file-local-variables-alist)
      (user-error "A local variable sets %s here, so the project is not known" variable)))
  (or lockstep--buffer-server
      (let ((root (lockstep--project-root default-directory)))
        (or (seq-find (lambda (server) (equal (lockstep--server-root server) root))
                      lockstep--servers)
            (lockstep--add-server root)))))

(defun lockstep--buffer (server kind mode)
  "Return the buffer of SERVER for KIND, a word.  A new one is put in MODE."
  (or (lockstep--find-buffer server mode)
      (let ((root (lockstep--server-root server)))
        (with-current-buffer
            (generate-new-buffer
             (format "*lockstep %s: %s*" kind (file-name-nondirectory (directory-file-name root))))
          (setq default-directory root
                lockstep--buffer-server server)
          (funcall mode)
          (current-buffer)))))

(defun lockstep--find-buffer (server mode)
  "Return the buffer of SERVER that is in MODE, if there is one."
  (seq-find (lambda (buffer)
              (and (eq (buffer-local-value 'lockstep--buffer-server buffer) server)
                   (eq (buffer-local-value 'major-mode buffer) mode)))
            (buffer-list)))

(defun lockstep--file-name-coding ()
  "Return the coding system of file names."
  (or file-name-coding-system default-file-name-coding-system 'utf-8))

(defun lockstep--uri-name (uri)
  "Return the file name in URI, which may be that of any host, or nil for none."
  (when (and (stringp uri) (string-prefix-p "file:///" uri))
    (decode-coding-string (url-unhex-string (encode-coding-string (string-remove-prefix "file://" uri) 'utf-8) t)
                          (lockstep--file-name-coding))))

(defun lockstep--file (uri &optional server)
  "Return the name of the file at URI, or nil if it names none.
That must be on the host of the project of SERVER, or else local."
  (when-let* ((file (lockstep--uri-name uri)))
    (and (equal (file-remote-p file) (and server (lockstep--tramp-host server))) file)))

(defun lockstep--uri (file)
  "Return the URI of FILE."
  (concat "file://"
          (mapconcat #'url-hexify-string
                     (split-string (encode-coding-string (expand-file-name file)
                                                         (lockstep--file-name-coding))
                                   "/")
                     "/")))

(defun lockstep--true-name ()
  "Return the true name of the current buffer's file, if it has one."
  (and buffer-file-truename (expand-file-name buffer-file-truename)))

(defun lockstep--buffer-uri (&optional server)
  "Return the URI of the current buffer's file, for SERVER if that is known.
Only true names are mapped to those of another machine."
  (lockstep--uri (or (and (if server (lockstep--server-remote server) (file-remote-p buffer-file-name))
                          (lockstep--true-name))
                     buffer-file-name)))

(provide 'lockstep-project)
;;; lockstep-project.el ends here
