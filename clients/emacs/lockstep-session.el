;;; lockstep-session.el --- Follow the events of a session  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Of a project's open sessions, one is current.  This file hands its
;; events on in order and once each, whether they come from the history
;; or as they happen, and keeps the few facts that commands need.

;;; Code:

(require 'lockstep-sync)

(cl-defstruct (lockstep--session (:constructor lockstep--make-session) (:copier nil))
  "A conversation with the agent."
  server id mode model
  (state 'unloaded :documentation "One of `unloaded', `loading' and `loaded'.")
  (failure nil :documentation "Why it could not be loaded.")
  (seq 0 :documentation "The last event that was put in the inbox.")
  (inbox nil :documentation "Events and deltas that wait for a large value, oldest first.")
  (early nil :documentation "Events that came while it was loading, newest first.")
  (turn nil :documentation "The turn that is running.")
  (changed-turn nil :documentation "The last turn in which the agent changed files.")
  (command-turns nil :documentation "The turns in which a command may have changed files.")
  (approvals nil :documentation "The ids of the pending approvals, oldest first.")
  (questions nil :documentation "The data of the pending questions, oldest first.")
  (input 0) (output 0) (cached 0)
  (usage-summary nil :documentation "The cost so far, and how full the context is.")
  test-run)

(defvar lockstep--event-functions nil
  "Functions called with a session and each of its events.
A delta comes as an event of the type \"delta\".")

(defvar lockstep--news-functions nil
  "Functions called with a server, a session's id and an event as it happens.
The session may be any that is open.")

(defvar lockstep--switch-functions nil
  "Functions called with a server when it has another current session.")

(defconst lockstep--shown-whole
  '("user.message" "model.message" "approval.requested" "context.compacted")
  "The types of event whose large values are fetched.")

(defun lockstep--session-params (session &rest params)
  "Return those of PARAMS that are not nil, for a request about SESSION."
  (apply #'lockstep--present :sessionId (lockstep--session-id session) params))

(defun lockstep--session-call (session method &rest params)
  "Make the request METHOD about SESSION with PARAMS, and return the result."
  (lockstep--call (lockstep--session-server session) method
                  (apply #'lockstep--session-params session params)))

(defun lockstep--session-id-of (server)
  "Return the id of the current session of SERVER, if it has one."
  (when-let* ((session (lockstep--server-session server)))
    (lockstep--session-id session)))

(defun lockstep--session-by-id (server id)
  "Return the session ID of SERVER, to make requests about."
  (if (equal id (lockstep--session-id-of server))
      (lockstep--server-session server)
    (lockstep--make-session :server server :id id)))

(defun lockstep--session-current-p (session)
  "Return non-nil if SESSION is the current one of its project."
  (eq session (lockstep--server-session (lockstep--session-server session))))

(defun lockstep--session-live-p (session)
  "Return non-nil if the events of SESSION are news, and not history."
  (eq (lockstep--session-state session) 'loaded))

;;;; Events

(defun lockstep--note-event (session event)
  "Keep what SESSION needs to know of EVENT."
  (let ((data (plist-get event :data))
        (turn (plist-get event :turnId)))
    (pcase (plist-get event :type)
      ("session.configured"
       (setf (lockstep--session-mode session) (plist-get data :mode)
             (lockstep--session-model session) (plist-get data :model)))
      ("turn.started" (setf (lockstep--session-turn session) turn))
      ((or "turn.finished" "interrupted")
       (setf (lockstep--session-turn session) nil
             (lockstep--session-approvals session) nil
             (lockstep--session-questions session) nil))
      ("model.usage"
       (setf (lockstep--session-usage-summary session) (plist-get data :summary))
       (cl-incf (lockstep--session-input session) (or (plist-get data :input) 0))
       (cl-incf (lockstep--session-output session) (or (plist-get data :output) 0))
       (cl-incf (lockstep--session-cached session) (or (plist-get data :cached) 0)))
      ("approval.requested"
       (cl-callf append (lockstep--session-approvals session) (list (plist-get data :approvalId))))
      ("approval.resolved"
       (cl-callf2 remove (plist-get data :approvalId) (lockstep--session-approvals session)))
      ("question.asked" (cl-callf append (lockstep--session-questions session) (list data)))
      ("question.resolved"
       (cl-callf2 seq-remove (lambda (open) (equal (plist-get open :questionId) (plist-get data :questionId)))
                  (lockstep--session-questions session)))
      ((and "files.changed" (guard turn) (guard (not (equal (plist-get data :origin) "undo"))))
       (setf (lockstep--session-changed-turn session) turn)
       (unless (equal (plist-get data :origin) "patch")
         (cl-pushnew turn (lockstep--session-command-turns session) :test #'equal))))))

(defun lockstep--find-blob (value)
  "Return (DIGEST . SETTER) for a large value within VALUE, if it has one.
SETTER is a function that puts its argument in the value's place."
  (cl-flet ((visit (item setter)
              (if (and (consp item) (stringp (plist-get item :$blob)))
                  (cons (plist-get item :$blob) setter)
                (lockstep--find-blob item))))
    (cond ((vectorp value)
           (seq-some (lambda (index)
                       (visit (aref value index) (lambda (text) (aset value index text))))
                     (number-sequence 0 (1- (length value)))))
          ((consp value)
           (or (and (not (memq (car value) '(:toolCalls :providerData :context)))
                    (visit (cadr value) (lambda (text) (setcar (cdr value) text))))
               (lockstep--find-blob (cddr value)))))))

(defun lockstep--drain (session)
  "Hand on the events in the inbox of SESSION, fetching their large values."
  (let (waiting)
    (while (and (not waiting) (lockstep--session-inbox session)
                (lockstep--session-current-p session))
      (let* ((event (car (lockstep--session-inbox session)))
             (blob (and (member (plist-get event :type) lockstep--shown-whole)
                        (lockstep--find-blob (plist-get event :data))))
             (resume (lambda (text) (funcall (cdr blob) text) (lockstep--drain session))))
        (if (setq waiting blob)
            (lockstep--request (lockstep--session-server session) :blob/read
                               (lockstep--session-params session :digest (car blob))
                               (lambda (result) (funcall resume (plist-get result :text)))
                               (lambda (why) (funcall resume (format "[Not shown: %s]" why))))
          (lockstep--note-event session event)
          (with-demoted-errors "Lockstep: %S"
            (run-hook-with-args 'lockstep--event-functions session event))
          (pop (lockstep--session-inbox session))
          ;; Deltas are many, and change nothing there.
          (unless (equal (plist-get event :type) "delta") (force-mode-line-update t)))))))

(defun lockstep--deliver (session event)
  "Hand on EVENT of SESSION in its turn, unless it has been seen."
  (let ((seq (plist-get event :seq))
        (idle (null (lockstep--session-inbox session))))
    (when (or (null seq) (> seq (lockstep--session-seq session)))
      (when seq (setf (lockstep--session-seq session) seq))
      (cl-callf nconc (lockstep--session-inbox session) (list event))
      (when idle (lockstep--drain session)))))

(defun lockstep--keep-stream (server id event)
  "Keep EVENT if it is part of the reply in the session ID of SERVER.
No log has that reply yet, and the user may turn to it meanwhile."
  (let ((data (plist-get event :data)))
    (pcase (plist-get event :type)
      ("delta" (unless (plist-get data :callId)
                 (push event (gethash id (lockstep--server-streams server)))))
      ((or "model.message" "turn.finished" (and "notice" (guard (lockstep--true-p (plist-get data :retry)))))
       (remhash id (lockstep--server-streams server))))))

(defun lockstep--receive (server params event)
  "Take in EVENT of the session of SERVER that PARAMS name."
  ;; The agent is at work: it should not miss a change that no hook saw.
  (lockstep--sync-soon)
  (lockstep--keep-stream server (plist-get params :sessionId) event)
  (let ((session (lockstep--server-session server)))
    (when (and session (equal (lockstep--session-id session) (plist-get params :sessionId)))
      (pcase (lockstep--session-state session)
        ('loaded (lockstep--deliver session event))
        ('loading (when (plist-get event :seq) (push event (lockstep--session-early session)))))))
  (run-hook-with-args 'lockstep--news-functions server (plist-get params :sessionId) event))

(cl-defmethod lockstep--on-notification (server (_method (eql 'session/event)) params)
  "Take in the event in PARAMS from SERVER."
  (lockstep--receive server params (plist-get params :event)))

(cl-defmethod lockstep--on-notification (server (_method (eql 'session/delta)) params)
  "Take in the delta in PARAMS from SERVER."
  (lockstep--receive server params (list :type "delta" :data params)))

(cl-defmethod lockstep--on-notification (server (_method (eql 'session/failed)) params)
  "End the turn in PARAMS, whose end SERVER could not log."
  (lockstep--receive server params
                     (list :type "turn.finished" :turnId (plist-get params :turnId)
                           :data (list :reason "error" :error params))))

;;;; Loading

(defun lockstep--opening-method (server)
  "Return the method that opens a session in SERVER, wherever it is held."
  (if (member "session/attach" (lockstep--server-methods server)) :session/attach :session/load))

(defun lockstep--load (session)
  "Open SESSION and fetch the events not yet seen, without waiting."
  (setf (lockstep--session-state session) 'loading)
  (lockstep--request
   (lockstep--session-server session) (lockstep--opening-method (lockstep--session-server session))
   (lockstep--session-params session :afterSeq (lockstep--session-seq session))
   (lambda (result)
     (seq-doseq (entry (plist-get result :events))
       (let ((event (plist-get entry :event)))
         ;; The server works out what the events of an older log lack.
         (lockstep--deliver
          session (plist-put event :data (append (plist-get entry :derived) (plist-get event :data))))))
     (if (lockstep--true-p (plist-get result :more))
         (lockstep--load session)
       (setf (lockstep--session-state session) 'loaded)
       (dolist (event (reverse (cl-shiftf (lockstep--session-early session) nil)))
         (lockstep--deliver session event))
       (dolist (delta (reverse (gethash (lockstep--session-id session)
                                        (lockstep--server-streams (lockstep--session-server session)))))
         (lockstep--deliver session delta))
       (lockstep--deliver session '(:type "loaded"))))
   (lambda (why)
     (setf (lockstep--session-state session) 'unloaded
           (lockstep--session-early session) nil
           (lockstep--session-failure session) why))))

(defun lockstep--ensure-loaded (session)
  "Wait until SESSION can be used, and return it."
  (lockstep--ensure-running (lockstep--session-server session))
  (when (eq (lockstep--session-state session) 'unloaded)
    (lockstep--load session))
  (lockstep--wait (lambda () (not (eq (lockstep--session-state session) 'loading))))
  (unless (lockstep--session-live-p session)
    (lockstep--fail (lockstep--session-failure session)))
  session)

(defun lockstep--switch-session (server id)
  "Make the session ID the current one of SERVER, or none if ID is nil.
The one that was current stays open, and goes on with its turn."
  (when id
    ;; If it cannot be opened, fail while the old one is still here.
    (lockstep--call server (lockstep--opening-method (lockstep--ensure-running server))
                    (list :sessionId id :limit 1)))
  (unless (equal id (lockstep--session-id-of server))
    (setf (lockstep--server-redos server) nil))
  (setf (lockstep--server-session server) (and id (lockstep--make-session :server server :id id)))
  (run-hook-with-args 'lockstep--switch-functions server)
  (when id (lockstep--ensure-loaded (lockstep--server-session server))))

(defun lockstep--ensure-session (server)
  "Return the current session of SERVER, beginning one if it has none."
  (unless (lockstep--server-session server)
    (let ((id (plist-get (lockstep--call server :session/new) :sessionId)))
      (setf (lockstep--server-session server) (lockstep--make-session :server server :id id))))
  (lockstep--ensure-loaded (lockstep--server-session server)))

(defun lockstep--current-session ()
  "Return the session of the current project, which must have one."
  (lockstep--ensure-loaded (or (lockstep--server-session (lockstep--current-server))
                               (lockstep--fail "This project has no session yet"))))

(defun lockstep--session-follow-state (server)
  "Take up the session of SERVER again when it has been restarted."
  (clrhash (lockstep--server-streams server))
  (clrhash (lockstep--server-states server))
  (when-let* ((session (lockstep--server-session server)))
    (pcase (lockstep--server-state server)
      ('ready (lockstep--load session))
      ('stopped (setf (lockstep--session-state session) 'unloaded
                      (lockstep--session-failure session) "The server has stopped")
                (lockstep--deliver session '(:type "interrupted"))))))

(add-hook 'lockstep--state-functions #'lockstep--session-follow-state)

(provide 'lockstep-session)
;;; lockstep-session.el ends here
