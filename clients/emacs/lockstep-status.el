;;; lockstep-status.el --- The sandbox and the last test run in the mode line  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Says what the agent is doing, which sandbox is really in force, and
;; whether files have changed since the tests last ran.

;;; Code:

(require 'lockstep-background)

(defcustom lockstep-test-command-regexp nil
  "Matches test runs that the server does not know, for the status.
The setting `testCommands' does this for every editor."
  :type '(choice (const nil) regexp) :group 'lockstep)

(defconst lockstep--guarantees
  '((:writesConfined . "writes are confined") (:homeHidden . "your home is hidden")
    (:secretsHidden . "secrets are hidden") (:gitProtected . "git is protected")
    (:networkBlocked . "the network is blocked") (:buffersVisible . "unsaved buffers are visible")
    (:processesReaped . "processes end with their command"))
  "What a sandbox can guarantee, with the words for it.")

(defvar lockstep--evidence-timer nil
  "The timer that asks whether the test runs are still current.")

(defun lockstep--deciding-run (evidence)
  "Return the command in EVIDENCE that gave the test verdict, with that verdict."
  (let ((tests (plist-get evidence :tests))
        (runs (reverse (plist-get evidence :commands)))
        (regexp (default-value 'lockstep-test-command-regexp)))
    (if-let* ((id (plist-get tests :callId)))
        (append tests (seq-find (lambda (run) (equal (plist-get run :callId) id)) runs))
      (when-let* ((run (seq-find (lambda (run)
                                   (and regexp (not (lockstep--true-p (plist-get run :background)))
                                        (string-match-p regexp (lockstep--plain (plist-get run :command)))))
                                 runs)))
        (append (list :verdict (if (eql (plist-get run :exitCode) 0) "passed" "failed")) run)))))

(defun lockstep--refresh-evidence ()
  "Ask every server about the last test run of its session."
  (dolist (server lockstep--servers)
    (let ((session (lockstep--server-session server)))
      (when (and session (lockstep--session-live-p session))
        (lockstep--request
         server :session/evidence (lockstep--session-params session)
         (lambda (result)
           (setf (lockstep--session-test-run session) (lockstep--deciding-run result))
           (force-mode-line-update t))
         #'ignore)))))

(defun lockstep--refresh-evidence-soon ()
  "Refresh the evidence shortly, and no more than twice a second."
  (unless (memq lockstep--evidence-timer timer-list)
    (setq lockstep--evidence-timer (run-at-time 0.5 nil #'lockstep--refresh-evidence))))

(defun lockstep--status-follow-edit (server)
  "Doubt the last test run of SERVER, since a buffer has changed."
  (when-let* ((session (lockstep--server-session server)))
    (when (lockstep--session-test-run session)
      (lockstep--refresh-evidence-soon))))

(defun lockstep--status-follow-focus ()
  "Doubt every last test run, since other programs may have changed files."
  (mapc #'lockstep--status-follow-edit lockstep--servers))

(defun lockstep--status-follow-event (_session event)
  "Doubt the last test run if EVENT may bear on it."
  (when (member (plist-get event :type)
                '("loaded" "command.recorded" "files.changed" "turn.finished"))
    (lockstep--refresh-evidence-soon)))

(defun lockstep--status-follow-state (server)
  "Ask SERVER for its sandbox when it is ready."
  (setf (lockstep--server-sandbox server) nil)
  (when (lockstep--ready-p server)
    (add-to-list 'mode-line-misc-info '(lockstep--documents (:eval (lockstep--mode-line))))
    (add-function :after after-focus-change-function #'lockstep--status-follow-focus)
    (lockstep--request server :sandbox/status nil
                       (lambda (status)
                         (setf (lockstep--server-sandbox server) status)
                         (force-mode-line-update t))
                       #'ignore)))

(add-hook 'lockstep--edited-functions #'lockstep--status-follow-edit)
(add-hook 'lockstep--event-functions #'lockstep--status-follow-event)
(add-hook 'lockstep--state-functions #'lockstep--status-follow-state)

;;;; Labels

(defun lockstep--activity-label (server)
  "Say what SERVER is doing, or return nil if it is idle."
  (let ((session (lockstep--server-session server))
        (link (plist-get (lockstep--server-remote server) :state)))
    (cond ((lockstep--server-offer server) (lockstep--face 'warning "has a question"))
          ((not (member link '(nil "connected"))) (lockstep--face 'warning (lockstep--one-line link)))
          ((not (lockstep--ready-p server))
           (lockstep--face 'warning (symbol-name (lockstep--server-state server))))
          ((lockstep--waiting-reason server)
           (lockstep--face 'warning
                           (concat "waiting: " (lockstep--one-line (lockstep--waiting-reason server) 60))))
          ((null session) nil)
          ((lockstep--session-approvals session) (lockstep--face 'warning "needs approval"))
          ((lockstep--session-questions session) (lockstep--face 'warning "has a question"))
          ((lockstep--session-turn session) (lockstep--face 'mode-line-emphasis "working")))))

(defun lockstep--others-in-state (server state)
  "Return the ids of the sessions of SERVER in STATE, but for the current one.
A sub-agent is left to its parent."
  (cl-loop for id being the hash-keys of (lockstep--server-states server) using (hash-values news)
           when (and (equal (plist-get news :state) state) (not (equal id (lockstep--session-id-of server)))
                     (not (lockstep--busy-child-p server id)))
           collect id))

(defun lockstep--others-label (server state face)
  "Say in FACE how many other sessions of SERVER are in STATE, if any is."
  (when-let* ((ids (seq-remove (lambda (id) (or (lockstep--summary server id)
                                                (and (equal state "working")
                                                     (assoc id (lockstep--server-rewrites server)))))
                               (lockstep--others-in-state server state))))
    (lockstep--face face (format "%d other%s %s" (length ids) (if (cdr ids) "s" "") state))))

(defun lockstep--background-labels (server)
  "Say how many drafts and sub-agents of SERVER wait, work or are to be reviewed."
  (let ((found (cl-loop for summary being the hash-values of (lockstep--server-summaries server)
                        for state = (plist-get summary :state)
                        unless (equal (plist-get summary :sessionId) (lockstep--session-id-of server))
                        collect (cond ((not (equal state "idle"))
                                       (cons (if (plist-get summary :kind) "sub-agent" "draft") state))
                                      ((equal (lockstep--draft-state summary) "open") '("draft" . "to review"))))))
    (cl-loop for (state . face) in '(("waiting" . warning) ("working" . mode-line-emphasis)
                                     ("unknown" . warning) ("to review" . shadow))
             nconc (cl-loop for noun in '("draft" "sub-agent")
                            for count = (cl-count (cons noun state) found :test #'equal)
                            when (> count 0)
                            collect (lockstep--face face (concat (lockstep--counted count noun) " " state))))))

(defun lockstep--sandbox-label (server)
  "Name the sandbox of SERVER, with a warning if it is weak."
  (when-let* ((sandbox (lockstep--server-sandbox server)))
    (let ((backend (lockstep--one-line (plist-get sandbox :backend)))
          (guarantees (plist-get sandbox :guarantees)))
      (cond ((not (lockstep--true-p (plist-get sandbox :available)))
             (lockstep--face 'error "sandbox unavailable"))
            ((equal backend "none") (lockstep--face 'error "NO SANDBOX"))
            ((seq-every-p (lambda (key) (lockstep--true-p (plist-get guarantees key)))
                          '(:writesConfined :secretsHidden :gitProtected :networkBlocked))
             backend)
            (t (lockstep--face 'warning (concat backend " (partial)")))))))

(defun lockstep--test-label (server)
  "Say how the last test run of SERVER stands, if there was one."
  (when-let* ((session (lockstep--server-session server))
              (run (lockstep--session-test-run session)))
    (pcase-let ((`(,face ,now ,then) (pcase (plist-get run :verdict)
                                       ("passed" (list 'success "pass" "passed"))
                                       ("failed" (list 'error "fail" "failed"))
                                       (_ (list 'shadow "unknown" "unknown")))))
      (if (lockstep--true-p (plist-get run :current))
          (lockstep--face face (concat "tests " now))
        (lockstep--face 'warning (format "tests %s, stale" then))))))

(defun lockstep--count-label (count)
  "Return COUNT in a few characters."
  (file-size-human-readable count 'si))

(defun lockstep--join-labels (&rest labels)
  "Join those of LABELS that are not nil, for a mode line or header line."
  (replace-regexp-in-string
   "%" (lambda (sign) (concat sign sign))
   (string-join (delq nil labels) (concat " " (lockstep--glyph "·" "|") " ")) t t))

(defun lockstep--status-line (server)
  "Return the activity, sandbox and test run of SERVER, for a mode line."
  (apply #'lockstep--join-labels
         `(,(lockstep--activity-label server)
           ,(and (seq-some #'cdr (lockstep--server-rewrites server))
                 (lockstep--face 'mode-line-emphasis "rewriting"))
           ,(lockstep--others-label server "waiting" 'warning)
           ,(lockstep--others-label server "working" 'mode-line-emphasis)
           ,@(and (lockstep--ready-p server) (lockstep--background-labels server))
           ,(and (equal (plist-get (lockstep--server-remote server) :state) "connected") "remote")
           ,(lockstep--sandbox-label server) ,(lockstep--test-label server))))

(defun lockstep--session-line (server &optional width)
  "Return the model, mode, cost and tokens of SERVER, for a header line.
Leave out the tokens if it would be wider than WIDTH."
  (if-let* ((session (lockstep--server-session server)))
      (let* ((kind (lockstep--kind-label (lockstep--summary server (lockstep--session-id session))))
             (labels (list (and kind (lockstep--face 'warning kind))
                           (lockstep--face 'bold (lockstep--one-line (or (lockstep--session-model session)
                                                                         "no model")))
                           (lockstep--session-mode session) (lockstep--session-usage-summary session)
                           (format "%s in, %s out" (lockstep--count-label (lockstep--session-input session))
                                   (lockstep--count-label (lockstep--session-output session)))))
             (line (apply #'lockstep--join-labels labels)))
        (if (and width (> (string-width line) width)) (apply #'lockstep--join-labels (butlast labels)) line))
    "New session"))

(defvar lockstep--mode-line-map
  (let ((map (make-sparse-keymap)))
    (define-key map [mode-line mouse-1] 'lockstep-status)
    map)
  "The keymap of the item in the mode line.")

(defun lockstep--mode-line ()
  "Return the item for the mode line of a file buffer."
  (propertize (concat "[Lockstep "
                      (lockstep--status-line (lockstep--document-server (car lockstep--documents)))
                      "] ")
              'help-echo "mouse-1: Show Lockstep's status" 'mouse-face 'mode-line-highlight
              'local-map lockstep--mode-line-map))

;;;; The long form

(defun lockstep--insert-fact (name value)
  "Insert a line for NAME and VALUE, unless VALUE is nil or empty."
  (unless (member value '(nil ""))
    (insert (lockstep--face 'bold (format "%-10s" name)) (lockstep--plain value) "\n")))

;;;###autoload (autoload 'lockstep-status "lockstep" nil t)
(defun lockstep-status ()
  "Show what the sandbox enforces, the token usage and the last test run."
  (interactive)
  (let* ((server (lockstep--current-server))
         (sandbox (setf (lockstep--server-sandbox server) (lockstep--call server :sandbox/status)))
         (session (lockstep--server-session server))
         (run (and session (lockstep--session-test-run session))))
    (with-current-buffer (lockstep--buffer server "status" #'special-mode)
      (let ((inhibit-read-only t))
        (erase-buffer)
        (lockstep--insert-fact "Project" (lockstep--server-root server))
        (lockstep--insert-fact "Remote" (plist-get (lockstep--server-remote server) :message))
        (lockstep--insert-fact "Sandbox" (lockstep--sandbox-label server))
        (pcase-dolist (`(,key . ,words) lockstep--guarantees)
          (insert (if (lockstep--true-p (plist-get (plist-get sandbox :guarantees) key))
                      (lockstep--face 'success "     yes  ")
                    (lockstep--face 'warning "      no  "))
                  words "\n"))
        (lockstep--insert-fact "Reason" (plist-get sandbox :reason))
        (lockstep--insert-fact "Fix" (plist-get sandbox :fix))
        (when session
          (lockstep--insert-fact "Session" (lockstep--session-id session))
          (lockstep--insert-fact "Tokens" (format "%d in (%d cached), %d out"
                                                  (lockstep--session-input session)
                                                  (lockstep--session-cached session)
                                                  (lockstep--session-output session))))
        (when run
          (lockstep--insert-fact "Test run" (format "%s (%s)" (plist-get run :command)
                                                    (lockstep--test-label server)))
          (lockstep--insert-fact "Changed" (string-join (plist-get run :changedSince) ", "))
          (lockstep--insert-fact "Reason" (plist-get run :reason))))
      (goto-char (point-min))
      (display-buffer (current-buffer)))))

(provide 'lockstep-status)
;;; lockstep-status.el ends here
