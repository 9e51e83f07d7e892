;;; lockstep-server.el --- One Lockstep server for each project  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Starts the server, exchanges messages with it, and starts it again
;; when it dies.  Other files add methods to `lockstep--on-request' and
;; `lockstep--on-notification'.  A method must never wait, either for the
;; server or for the user.
;;
;; Nothing is done when Emacs exits: the server ends by itself with its
;; input, and after a fatal signal Emacs could wait for it forever.

;;; Code:

(require 'cl-lib)
(require 'jsonrpc)
(require 'map)
(require 'project)
(require 'seq)
(require 'url-util)
(require 'vc-hooks)
(require 'lockstep-text)

(defcustom lockstep-program "lockstep"
  "The server: an absolute file name, or a name on the variable `exec-path'.
File-local and directory-local values are ignored."
  :type 'string :risky t :group 'lockstep)

(defcustom lockstep-settings nil
  "Settings that override those of the file config.json, as a plist.
For example (:mode \"ask\" :sandbox (:network [\"crates.io\"])).
Write arrays as vectors, and false as `:json-false'.  A change takes
effect at `lockstep-restart'.  File-local and directory-local values
are ignored."
  :type '(plist :value-type sexp) :risky t :group 'lockstep)

(defcustom lockstep-trace nil
  "Non-nil keeps the traffic of new servers for `lockstep-show-log'."
  :type 'boolean :group 'lockstep)

(dolist (variable '(lockstep-program lockstep-settings))
  (add-to-list 'ignored-local-variables variable))

(defconst lockstep--install-command
  "npm install --global --prefix ~/.local --offline ./lockstep-agent-*.tgz"
  "The shell command that installs or updates the server.")

(defconst lockstep--newest-method "setup/next"
  "A server that has this has every method that this package uses.")

(defconst lockstep--restart-limit 3
  "How often a server is restarted within a minute.")

(cl-defstruct (lockstep--server (:constructor lockstep--make-server) (:copier nil))
  "A project's server.  It outlives each of its processes."
  root connection log
  (state 'stopped :documentation "One of `starting', `ready' and `stopped'.")
  (failure nil :documentation "Why it is stopped, unless the user stopped it.")
  (deaths nil :documentation "When it died lately.")
  (documents (make-hash-table :test #'eq) :documentation "By buffer.")
  (waits nil :documentation "Why its changes to buffers are waiting, as (KEY . REASON).")
  sandbox session)

(defvar lockstep--servers nil
  "The servers of all projects.")

(defvar-local lockstep--buffer-server nil
  "The server that this chat, input or review buffer belongs to.")
(put 'lockstep--buffer-server 'permanent-local t)

(defvar lockstep--state-functions nil
  "Functions called with a server when its state has changed.")

(defvar lockstep--before-request-functions nil
  "Functions called with a server before it is sent a request.")

(defvar lockstep--notice-functions nil
  "Functions called with a server, a level and a text for the user.")

(defvar lockstep--awaited nil
  "The method whose result the running command is waiting for, if any.")

(cl-defstruct (lockstep--later (:constructor lockstep--later (retry &optional reason persistent))
                               (:copier nil))
  "Stands for the answer to a request that cannot be answered yet."
  (retry nil :documentation "A function that returns the answer, or another of these.")
  (reason nil :documentation "What to tell the user that it waits for, if anything.")
  (persistent nil :documentation "Non-nil if it goes on when the server cancels it."))

(cl-defgeneric lockstep--on-request (_server method _params)
  "Answer the request METHOD of SERVER, which has PARAMS.
To be asked again shortly, return a `lockstep--later'."
  (jsonrpc-error :code -32601 :message (format "Emacs does not handle %s" method)))

(defclass lockstep--connection (jsonrpc-process-connection)
  ((server :initarg :server)
   (timers :initform nil :documentation "Those that retry requests which can be cancelled, by id."))
  :documentation "A connection on which a request can be answered later.")

(defun lockstep--retry (connection message)
  "Try again to find the result that MESSAGE lacks, and send it on CONNECTION."
  (when (eq connection (lockstep--server-connection (slot-value connection 'server)))
    (let ((id (plist-get message :id)))
      (setf (alist-get id (slot-value connection 'timers) nil t #'equal) nil)
      (apply #'jsonrpc-connection-send connection
             (condition-case problem
                 (plist-put (copy-sequence message) :result
                            (funcall (lockstep--later-retry (plist-get message :result))))
               (error `(:id ,id :error (:code -32603 :message ,(error-message-string problem)))))))))

(cl-defmethod jsonrpc-connection-send ((connection lockstep--connection) &rest message)
  "Send MESSAGE on CONNECTION, as soon as its result is known."
  (let* ((id (plist-get message :id))
         (result (plist-get message :result))
         (later (and (lockstep--later-p result) result)))
    (when (or (plist-member message :result) (plist-member message :error))
      (lockstep--set-waiting (slot-value connection 'server) id (and later (lockstep--later-reason later))))
    (if (not later)
        (cl-call-next-method)
      (let ((timer (run-at-time 0.05 nil #'lockstep--retry connection message)))
        (unless (lockstep--later-persistent later)
          (push (cons id timer) (slot-value connection 'timers)))))))

(cl-defgeneric lockstep--on-notification (_server _method _params)
  "Act on the notification METHOD of SERVER, which has PARAMS."
  nil)

(cl-defmethod lockstep--on-notification (server (_method (eql 'window/showMessage)) params)
  "Show the message in PARAMS from SERVER."
  (lockstep--notice server (pcase (plist-get params :type) (1 "error") (2 "warning") (_ "info"))
                    (plist-get params :message)))

(cl-defmethod lockstep--on-notification (server (_method (eql '$/cancelRequest)) params)
  "Give up the request of SERVER that PARAMS name, if it is still waiting."
  (when-let* ((connection (lockstep--server-connection server))
              (entry (assoc (plist-get params :id) (slot-value connection 'timers))))
    (cancel-timer (cdr entry))
    (cl-callf2 delq entry (slot-value connection 'timers))
    (jsonrpc-connection-send connection :id (car entry) :error '(:code -32800 :message "Cancelled"))))

(defun lockstep--in-command-p ()
  "Return non-nil if a command is running, and not just waiting for the server."
  (and real-this-command (not lockstep--awaited)))

(defun lockstep--message (format &rest arguments)
  "Show FORMAT with ARGUMENTS in the echo area, unless that would hide a prompt."
  (let ((inhibit-message (or inhibit-message (buffer-local-value 'isearch-mode (window-buffer))
                             (and (lockstep--in-command-p) (current-message)))))
    (apply #'message format arguments)))

(defun lockstep--waiting-reason (server)
  "Return what a change of SERVER is waiting for, if any is."
  (cdar (lockstep--server-waits server)))

(defun lockstep--set-waiting (server key reason)
  "Note that the change of SERVER known by KEY waits for REASON, or for nothing."
  (let ((before (lockstep--waiting-reason server)))
    (setf (alist-get key (lockstep--server-waits server) nil t #'equal) reason)
    (unless (equal before (lockstep--waiting-reason server))
      (force-mode-line-update t))))

(defun lockstep--notice (server level text)
  "Tell the user TEXT about SERVER.  LEVEL is as in a notice event."
  (run-hook-with-args 'lockstep--notice-functions server level text)
  (lockstep--message "Lockstep: %s" (lockstep--one-line text)))

(defun lockstep--fail (text)
  "Signal a `user-error' with TEXT, which may have come from the server."
  (user-error "%s" (lockstep--plain text)))

;;;; Projects

(defun lockstep--project-root (directory)
  "Return the root of the project of DIRECTORY, or else DIRECTORY.
Commands may write anywhere under it, so a repository has no say:
`project-vc-extra-root-markers' could name the home directory."
  (when (file-remote-p directory)
    (lockstep--fail "Remote directories are not supported; run Emacs on that host"))
  (with-temp-buffer
    (let* ((enable-dir-local-variables nil)
           (vc-file-prop-obarray (obarray-make)) ; Where project.el caches its answers.
           (project (project-current nil directory)))
      (file-name-as-directory (file-truename (if project (project-root project) directory))))))

(defun lockstep--add-server (root)
  "Return a new server for ROOT, asking first if the user's home is in it."
  (when (and (file-in-directory-p "~" root)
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

(defun lockstep--file (uri)
  "Return the name of the local file at URI, or nil if it names none."
  (when (and (stringp uri) (string-prefix-p "file:///" uri))
    (let ((file (decode-coding-string
                 (url-unhex-string (encode-coding-string (string-remove-prefix "file://" uri) 'utf-8) t)
                 (lockstep--file-name-coding))))
      (unless (file-remote-p file) file))))

(defun lockstep--uri (file)
  "Return the URI of FILE."
  (concat "file://"
          (mapconcat #'url-hexify-string
                     (split-string (encode-coding-string (expand-file-name file)
                                                         (lockstep--file-name-coding))
                                   "/")
                     "/")))

;;;; The process

(defun lockstep--find-program ()
  "Return the absolute name of the server, or signal how to get one."
  (let ((program (default-value 'lockstep-program))
        (exec-path (seq-filter (lambda (entry) (and entry (file-name-absolute-p entry)))
                               exec-path)))
    (or (if (file-name-directory program)
            (and (file-name-absolute-p program) (file-regular-p program)
                 (file-executable-p program) (expand-file-name program))
          (executable-find program))
        (lockstep--fail
         (format (concat "Cannot find the program \"%s\".  In the folder of its packages run \"%s\","
                         " or set lockstep-program to its absolute name")
                 program lockstep--install-command)))))

(defun lockstep--nul-replacer ()
  "Return a function to replace escaped NULs in successive pieces of JSON.
Emacs 28 drops a whole message that has one.  The symbol that stands in
takes as many bytes, so the frame's length holds."
  (let ((held ""))
    (lambda (piece)
      (let* ((text (concat held piece))
             (cut (string-match-p "\\\\+\\(?:u0\\{0,3\\}\\)?\\'" text)))
        (setq held (if cut (substring text cut) ""))
        (replace-regexp-in-string "\\\\\\(?:\\\\\\|u0000\\)"
                                  (lambda (match) (if (length= match 2) match "\\u2400"))
                                  (substring text 0 cut) t t)))))

(defun lockstep--guard-filter (process)
  "Make up for the faults of older versions of jsonrpc.el in PROCESS.
Their filter must not be entered again, as it would be when a handler
fills the pipe."
  (let ((filter (process-filter process))
        (mend (if (ignore-errors (json-parse-string "[\"\\u0000\"]"))
                  #'identity
                (lockstep--nul-replacer)))
        pending busy)
    (set-process-filter
     process
     (lambda (process piece)
       (setq pending (nconc pending (list (funcall mend piece))))
       (unless busy
         (setq busy t)
         (unwind-protect
             (while pending (funcall filter process (pop pending)))
           (setq busy nil)))))))

(defun lockstep--connect (server)
  "Start a process for SERVER, and return the connection to it."
  ;; A fresh buffer has no local `exec-path' or `process-environment'.
  (with-temp-buffer
    (let* ((default-directory (lockstep--server-root server))
           (name (format "lockstep %s" (abbreviate-file-name default-directory)))
           (command (list (lockstep--find-program) "serve" "--stdio"))
           (size (if lockstep-trace 2000000 0))
           (process-adaptive-read-buffering nil) ; It delays small messages.
           (process nil)
           (connection
            (apply #'make-instance 'lockstep--connection
                   :name name :server server
                   :process (lambda ()
                              (setq process
                                    (make-process
                                     :name name :command command :noquery t
                                     :connection-type 'pipe :coding 'utf-8-emacs-unix
                                     :stderr (get-buffer-create (format "*%s stderr*" name)))))
                   :request-dispatcher (lambda (_ method params)
                                         (lockstep--on-request server method params))
                   :notification-dispatcher
                   (lambda (connection method params)
                     (when (eq connection (lockstep--server-connection server))
                       (with-demoted-errors "Lockstep: %S"
                         (lockstep--on-notification server method params))))
                   :on-shutdown (lambda (connection) (lockstep--on-exit server connection))
                   (if (slot-exists-p 'jsonrpc-connection '-events-buffer-config)
                       (list :events-buffer-config (list :size size))
                     (list :events-buffer-scrollback-size size)))))
      (lockstep--guard-filter process)
      (setf (lockstep--server-log server) (jsonrpc-stderr-buffer connection))
      connection)))

(defun lockstep--initialize-params (server)
  "Return the parameters with which SERVER is initialized."
  (let ((root (directory-file-name (lockstep--server-root server))))
    (lockstep--present
     :processId (emacs-pid)
     :clientInfo (list :name "Emacs" :version emacs-version)
     :rootUri (lockstep--uri root)
     :workspaceFolders (vector (list :uri (lockstep--uri root) :name (file-name-nondirectory root)))
     :initializationOptions (default-value 'lockstep-settings)
     :capabilities '(:general (:positionEncodings ["utf-32"])
                     :workspace (:applyEdit t :workspaceEdit (:documentChanges t))
                     :experimental (:lockstep (:version 1 :questions t
                                               :requests ["editor/checkEdit" "document/moved"]))))))

(defun lockstep--set-state (server state &optional failure)
  "Put SERVER in STATE, for the reason FAILURE."
  (setf (lockstep--server-state server) state
        (lockstep--server-failure server) failure
        (lockstep--server-waits server) nil)
  (run-hook-with-args 'lockstep--state-functions server)
  (force-mode-line-update t))

(defun lockstep--start (server)
  "Start SERVER, without waiting for it."
  (let* ((connection (lockstep--connect server))
         (give-up (lambda (why)
                    (when (jsonrpc-running-p connection)
                      (lockstep--stop server why)))))
    (setf (lockstep--server-connection server) connection)
    (lockstep--set-state server 'starting)
    (condition-case problem
        (jsonrpc-async-request
         connection :initialize (lockstep--initialize-params server)
         :timeout 60
         :timeout-fn (lambda () (funcall give-up "The server did not answer within a minute"))
         :error-fn (lambda (error) (funcall give-up (plist-get error :message)))
         :success-fn
         (lambda (result)
           (if (not (eql 1 (map-nested-elt result '(:capabilities :experimental :lockstep :version))))
               (funcall give-up "This package and the server do not match; update both")
             (jsonrpc-notify connection :initialized (make-hash-table))
             (lockstep--set-state server 'ready)
             (unless (seq-contains-p (map-nested-elt result '(:capabilities :experimental :lockstepMethods))
                                     lockstep--newest-method)
               (lockstep--notice server "warning"
                                 (concat "The program is older than this package, so some commands"
                                         " will fail.  Update it with: " lockstep--install-command))))))
      (wrong-type-argument
       (funcall give-up (format "lockstep-settings is not JSON (write arrays as vectors): %s"
                                (error-message-string problem))))
      ;; It has died already, which `lockstep--on-exit' reports.
      (error nil))))

(defun lockstep--last-words (server)
  "Return the end of the standard error of SERVER."
  (if (buffer-live-p (lockstep--server-log server))
      (with-current-buffer (lockstep--server-log server)
        (string-trim (replace-regexp-in-string
                      "^Process .* stderr finished$" ""
                      (buffer-substring-no-properties (max (point-min) (- (point-max) 500))
                                                      (point-max)))))
    ""))

(defun lockstep--on-exit (server connection)
  "Restart SERVER, unless the end of CONNECTION was expected or is a habit."
  (when (eq connection (lockstep--server-connection server))
    (let* ((now (float-time))
           (deaths (cons now (seq-filter (lambda (time) (< (- now time) 60))
                                         (lockstep--server-deaths server))))
           (again (and (eq (lockstep--server-state server) 'ready)
                       (<= (length deaths) lockstep--restart-limit)))
           (text (string-trim
                  (concat (if again "The server died, and is restarting.\n"
                            "The server cannot keep running; try M-x lockstep-restart.\n")
                          (lockstep--last-words server)))))
      (setf (lockstep--server-connection server) nil
            (lockstep--server-deaths server) deaths)
      (lockstep--set-state server 'stopped text)
      (lockstep--notice server (if again "warning" "error") text)
      (when again
        (condition-case problem
            (lockstep--start server)
          (error (lockstep--notice server "error" (error-message-string problem))))))))

(defun lockstep--stop (server &optional failure)
  "Stop SERVER.  FAILURE is the reason, if it is at fault."
  (when-let* ((connection (lockstep--server-connection server)))
    (setf (lockstep--server-connection server) nil)
    (lockstep--set-state server 'stopped failure)
    (if failure
        ;; This may be the process filter, where nothing can be awaited.
        (progn (lockstep--notice server "error" failure)
               (run-at-time 0 nil #'lockstep--end-connection connection))
      (lockstep--end-connection connection))))

(defun lockstep--end-connection (connection)
  "Let the server behind CONNECTION finish its log and exit, or else kill it."
  (let ((deadline (+ (float-time) 5))
        (inhibit-message t)
        (leave (lambda (_) (ignore-errors (jsonrpc-notify connection :exit (make-hash-table))))))
    (ignore-errors
      (jsonrpc-async-request connection :shutdown (make-hash-table)
                             :success-fn leave :error-fn leave))
    (while (and (jsonrpc-running-p connection) (< (float-time) deadline))
      (accept-process-output nil 0.05))
    (jsonrpc-shutdown connection)))

(defun lockstep--ready-p (server)
  "Return non-nil if SERVER can be sent messages."
  (and (eq (lockstep--server-state server) 'ready)
       (jsonrpc-running-p (lockstep--server-connection server))))

(defun lockstep--wait (predicate)
  "Handle messages until PREDICATE gives non-nil.  The user can quit."
  (while (not (funcall predicate))
    (accept-process-output nil 0.05)))

(defun lockstep--ensure-running (server)
  "Start SERVER if it is stopped, wait until it is ready, and return it."
  (when (eq (lockstep--server-state server) 'stopped)
    (setf (lockstep--server-deaths server) nil)
    (lockstep--start server))
  (lockstep--wait (lambda () (or (lockstep--ready-p server)
                                 (eq (lockstep--server-state server) 'stopped))))
  (unless (lockstep--ready-p server)
    (lockstep--fail (or (lockstep--server-failure server) "The server was stopped")))
  server)

;;;; Messages

(defun lockstep--unicode (text)
  "Return TEXT with U+FFFD for each character that JSON cannot carry."
  (replace-regexp-in-string "[^\0-\ud7ff\ue000-\U0010ffff]" "\ufffd"
                            (string-to-multibyte text) t t))

(defun lockstep--notify (server method params)
  "Send SERVER the notification METHOD with PARAMS, if it is running."
  (when (lockstep--ready-p server)
    (condition-case problem
        (jsonrpc-notify (lockstep--server-connection server) method params)
      ;; A server that has just died is told everything anew when it is back.
      (error (when (lockstep--ready-p server)
               (signal (car problem) (cdr problem)))))))

(defun lockstep--request (server method params &optional on-result on-error)
  "Send SERVER the request METHOD with PARAMS, and do not wait.
Call ON-RESULT with the result, or ON-ERROR with a message.  By default
the user is shown the message."
  (let ((on-error (or on-error (lambda (text) (lockstep--notice server "error" text)))))
    (run-hook-with-args 'lockstep--before-request-functions server)
    (if (not (lockstep--ready-p server))
        (funcall on-error "The server is not running")
      (jsonrpc-async-request (lockstep--server-connection server) method
                             (or params (make-hash-table))
                             :timeout nil
                             :success-fn (or on-result #'ignore)
                             :error-fn (lambda (error) (funcall on-error (plist-get error :message)))))))

(defun lockstep--call (server method &optional params)
  "Send SERVER the request METHOD with PARAMS, and return its result.
Only commands may call this.  A failure signals a `user-error'."
  (let ((lockstep--awaited method)
        done result failure)
    (lockstep--request (lockstep--ensure-running server) method params
                       (lambda (value) (setq done t result value))
                       (lambda (text) (setq done t failure text)))
    (lockstep--wait (lambda () done))
    (if failure (lockstep--fail failure) result)))

(provide 'lockstep-server)
;;; lockstep-server.el ends here
