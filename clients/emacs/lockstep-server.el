;;; lockstep-server.el --- One Lockstep server for each project  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Starts the server, exchanges messages with it, and starts it again
;; when it dies.
;;
;; It is not stopped when Emacs exits: the server ends by itself with its
;; input, and after a fatal signal Emacs could wait for it forever.

;;; Code:

(require 'cl-lib)
(require 'jsonrpc)
(require 'map)
(require 'seq)
(require 'lockstep-via)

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

(defconst lockstep--newest-methods '("setup/next" "marks/list" "session/rewrite" "context/complete")
  "A server that has these has every method that this package needs.")

(defconst lockstep--restart-limit 3
  "How often a server is restarted within a minute.")

(defvar lockstep--state-functions nil
  "Functions called with a server when its state has changed.")

(defvar lockstep--before-request-functions nil
  "Functions called with a server before it is sent a request.")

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

(defun lockstep--connect (server)
  "Start a process for SERVER, and return the connection to it."
  ;; A fresh buffer has no local `exec-path' or `process-environment'.
  (with-temp-buffer
    (let* ((root (lockstep--server-root server))
           (default-directory (if (file-remote-p root) "/" root))
           (name (format "lockstep %s" (abbreviate-file-name root)))
           (via (lockstep--via-arguments root))
           (command `(,(lockstep--find-program) "serve" ,@(or via '("--stdio"))))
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
      (setf (lockstep--server-log server) (jsonrpc-stderr-buffer connection)
            (lockstep--server-remote server) (and via '(:state "connecting")))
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
                     :experimental (:lockstep (:version 1 :questions t :languageServers :json-false
                                               :requests ["editor/checkEdit" "document/moved"
                                                          "editor/symbols" "editor/definition"
                                                          "editor/references" "editor/rename"]))))))

(defun lockstep--set-state (server state &optional failure)
  "Put SERVER in STATE, for the reason FAILURE."
  (setf (lockstep--server-state server) state
        (lockstep--server-failure server) failure
        (lockstep--server-waits server) nil)
  (when (eq state 'stopped)
    (setf (lockstep--server-remote server) nil
          (lockstep--server-offer server) nil))
  (run-hook-with-args 'lockstep--state-functions server)
  (force-mode-line-update t))

(defun lockstep--too-old ()
  "Say that the program lacks a method, and how to update it."
  (concat "The program is older than this package, so some commands will fail.  Update it with: "
          lockstep--install-command))

(defun lockstep--start (server)
  "Start SERVER, without waiting for it."
  (let* ((connection (lockstep--connect server))
         (give-up (lambda (why)
                    (when (eq connection (lockstep--server-connection server))
                      (lockstep--stop server why)))))
    (setf (lockstep--server-connection server) connection)
    (lockstep--set-state server 'starting)
    (condition-case problem
        (jsonrpc-async-request
         connection :initialize (lockstep--initialize-params server)
         ;; Another machine may be slow, and the user may be asked something first.
         :timeout (unless (lockstep--server-remote server) 60)
         :timeout-fn (lambda () (funcall give-up "The server did not answer within a minute"))
         ;; With the code -1, jsonrpc.el says that it has died, which `lockstep--on-exit' reports.
         :error-fn (lambda (error)
                     (unless (eql (plist-get error :code) -1) (funcall give-up (plist-get error :message))))
         :success-fn
         (lambda (result)
           (if (not (eql 1 (map-nested-elt result '(:capabilities :experimental :lockstep :version))))
               (funcall give-up "This package and the server do not match; update both")
             (jsonrpc-notify connection :initialized (make-hash-table))
             (setf (lockstep--server-methods server)
                   (append (map-nested-elt result '(:capabilities :experimental :lockstepMethods)) nil))
             (lockstep--set-state server 'ready)
             (when (seq-difference lockstep--newest-methods (lockstep--server-methods server))
               (lockstep--notice server "warning" (lockstep--too-old))))))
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
    ;; On a process that has only just ended, `jsonrpc-shutdown' may wait for its sentinel forever.
    (if (jsonrpc-running-p connection) (jsonrpc-shutdown connection) (accept-process-output nil 0))))

(defun lockstep--ready-p (server)
  "Return non-nil if SERVER can be sent messages."
  (and (eq (lockstep--server-state server) 'ready)
       (jsonrpc-running-p (lockstep--server-connection server))))

(defun lockstep--wait (predicate)
  "Handle messages until PREDICATE gives non-nil.  The user can quit."
  (while (not (funcall predicate))
    (accept-process-output nil 0.05)))

(defun lockstep--ensure-started (server)
  "Start SERVER if it is stopped, without waiting for it."
  (when (eq (lockstep--server-state server) 'stopped)
    (setf (lockstep--server-deaths server) nil)
    (lockstep--start server)))

(defun lockstep--wait-for (server predicate)
  "Wait until PREDICATE gives non-nil, asking what SERVER needs to know first."
  (lockstep--wait (lambda ()
                    (when (lockstep--server-offer server) (lockstep--answer-offer server))
                    (funcall predicate))))

(defun lockstep--ensure-running (server)
  "Start SERVER if it is stopped, wait until it is ready, and return it."
  (lockstep--ensure-started server)
  (lockstep--wait-for server (lambda () (or (lockstep--ready-p server)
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
                             :error-fn (lambda (error)
                                         (funcall on-error (if (eql (plist-get error :code) -32601)
                                                               (lockstep--too-old)
                                                             (plist-get error :message))))))))

(defun lockstep--call (server method &optional params)
  "Send SERVER the request METHOD with PARAMS, and return its result.
Only commands may call this.  A failure signals a `user-error'."
  (let ((lockstep--awaited method)
        done result failure)
    (lockstep--request (lockstep--ensure-running server) method params
                       (lambda (value) (setq done t result value))
                       (lambda (text) (setq done t failure text)))
    (lockstep--wait-for server (lambda () done))
    (if failure (lockstep--fail failure) result)))

(provide 'lockstep-server)
;;; lockstep-server.el ends here
