;;; lockstep-connection.el --- Answer the server, now or later  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Other files add methods to `lockstep--on-request' and
;; `lockstep--on-notification'.  A method must never wait, either for the
;; server or for the user.

;;; Code:

(require 'jsonrpc)
(require 'lockstep-project)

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

(defvar lockstep--notice-functions nil
  "Functions called with a server, a level and a text for the user.")

(cl-defmethod lockstep--on-notification (server (_method (eql 'window/showMessage)) params)
  "Show the message in PARAMS from SERVER."
  (lockstep--notice server (pcase (plist-get params :type) (1 "error") (2 "warning") (_ "info"))
                    (plist-get params :message)))

(defun lockstep--notice (server level text)
  "Tell the user TEXT about SERVER.  LEVEL is as in a notice event."
  (run-hook-with-args 'lockstep--notice-functions server level text)
  (lockstep--message "Lockstep: %s" (lockstep--one-line text)))

(defun lockstep--waiting-reason (server)
  "Return what a change of SERVER is waiting for, if any is."
  (cdar (lockstep--server-waits server)))

(defun lockstep--set-waiting (server key reason)
  "Note that the change of SERVER known by KEY waits for REASON, or for nothing."
  (let ((before (lockstep--waiting-reason server)))
    (setf (alist-get key (lockstep--server-waits server) nil t #'equal) reason)
    (unless (equal before (lockstep--waiting-reason server))
      (force-mode-line-update t))))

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
             (lockstep--collecting-less
               (while pending (funcall filter process (pop pending))))
           (setq busy nil)))))))

(provide 'lockstep-connection)
;;; lockstep-connection.el ends here
