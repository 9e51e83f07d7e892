;;; lockstep-edit.el --- Edit buffers and report their diagnostics  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The requests by which the server changes the text of buffers.  An edit
;; holds only at the exact version that it names.  The user is typing
;; meanwhile, so one that would disturb a command is told to wait, and
;; whatever would ask a question is refused.

;;; Code:

(require 'lockstep-busy)
(require 'lockstep-sync)

(declare-function flymake-diagnostics "flymake")
(declare-function flymake-diagnostic-beg "flymake")
(declare-function flymake-diagnostic-end "flymake")
(declare-function flymake-diagnostic-text "flymake")
(declare-function flymake-diagnostic-type "flymake")
(declare-function flymake-disabled-backends "flymake")
(declare-function flymake-reporting-backends "flymake")
(declare-function flymake-running-backends "flymake")
(declare-function flymake-start "flymake")

(defmacro lockstep--unattended (&rest body)
  "Run BODY, with an error in place of any question to the user.
A request can arrive in the midst of any command, so undo what that
may have bound."
  (declare (indent 0) (debug t))
  `(let ((inhibit-interaction t)
         (inhibit-read-only nil)
         (inhibit-modification-hooks nil)
         (remote-file-name-inhibit-cache t)
         (coding-system-for-read nil)
         (coding-system-for-write nil))
     (save-match-data ,@body)))

(defun lockstep--document-at (server identifier)
  "Return the document of SERVER at the URI and version in IDENTIFIER.
Signal an error if it is closed or has any other version."
  (lockstep--sync server)
  (let ((document (lockstep--find-document server (plist-get identifier :uri))))
    (unless document
      (error "%s is not open" (plist-get identifier :uri)))
    (lockstep--sync-document document t)
    (unless (eql (plist-get identifier :version) (lockstep--document-version document))
      (error "%s has changed" (lockstep--document-file document)))
    document))

;;;; Edits

(defun lockstep--locate-edits (document edits)
  "Return the protocol's EDITS to DOCUMENT as (START END TEXT)."
  (mapcar (lambda (edit)
            (let ((range (plist-get edit :range)))
              (list (lockstep--point document (plist-get range :start))
                    (lockstep--point document (plist-get range :end))
                    (plist-get edit :newText))))
          edits))

(defun lockstep--resolve-edits (document edits)
  "Locate EDITS to DOCUMENT, last first.  Signal an error if they overlap."
  (let ((resolved (sort (lockstep--locate-edits document edits) #'car-less-than-car))
        (reached 1))
    (pcase-dolist (`(,start ,end ,_) resolved)
      (unless (<= reached start end)
        (error "The edits to %s overlap" (lockstep--document-file document)))
      (setq reached end))
    (nreverse resolved)))

(defun lockstep--offset-within (text lines column)
  "Return the offset in TEXT that is LINES down and at COLUMN, or nearest to it."
  (let ((start 0))
    (while (and (> lines 0) (string-search "\n" text start))
      (setq start (1+ (string-search "\n" text start))
            lines (1- lines)))
    (min (+ start column) (or (string-search "\n" text start) (length text)))))

(defun lockstep--cursor-after (cursor edits)
  "Return where CURSOR belongs once EDITS are made in the current buffer.
It stays with its text, or at its line and column if that is replaced."
  (let ((moved cursor))
    (pcase-dolist (`(,start ,end ,text) edits)
      (cond ((< start cursor end)
             (let ((lines (split-string (buffer-substring-no-properties start cursor) "\n")))
               (setq moved (+ start (lockstep--offset-within text (1- (length lines))
                                                             (length (car (last lines))))))))
            ((or (< start cursor)
                 ;; Whole lines that go in above it.
                 (and (= start end cursor) (string-suffix-p "\n" text)
                      (memq (char-before start) '(nil ?\n))))
             (cl-incf moved (- (length text) (- end start))))))
    moved))

(defun lockstep--make-edits (edits)
  "Make EDITS, from `lockstep--resolve-edits', in the current buffer."
  (let ((deactivate-mark nil)
        ;; Without it, Emacs does not lock the file, which would take the network.
        (buffer-file-truename (unless (file-remote-p buffer-file-name) buffer-file-truename))
        cursor windows)
    (save-restriction
      (widen)
      (setq cursor (lockstep--cursor-after (point) edits)
            windows (mapcar (lambda (window)
                              (cons window (lockstep--cursor-after (window-point window) edits)))
                            (get-buffer-window-list nil nil t)))
      (save-excursion
        (pcase-dolist (`(,start ,end ,text) edits)
          ;; In this order, markers at either end stay at that end.
          (goto-char start)
          (insert text)
          (delete-region (point) (+ (point) (- end start))))))
    (pcase-dolist (`(,window . ,point) windows)
      (set-window-point window point))
    (goto-char cursor)))

(defun lockstep--edit-together (plans)
  "Carry out all of PLANS or none, as one undo step in each buffer.
A plan is (DOCUMENT . EDITS)."
  (let* ((buffers (mapcar (lambda (plan) (lockstep--document-buffer (car plan))) plans))
         (boundaries (lambda ()
                       (dolist (buffer buffers) (with-current-buffer buffer (undo-boundary)))))
         (group (progn (funcall boundaries) (mapcan #'prepare-change-group buffers)))
         (undo-outer-limit nil)
         (undo-limit most-positive-fixnum)
         (undo-strong-limit most-positive-fixnum)
         done)
    (unwind-protect
        (progn (activate-change-group group)
               (pcase-dolist (`(,document . ,edits) plans)
                 (with-current-buffer (lockstep--document-buffer document)
                   (lockstep--make-edits edits)))
               (setq done t))
      (if done (accept-change-group group) (cancel-change-group group))
      (funcall boundaries)
      (dolist (plan plans) (lockstep--sync-document (car plan) t)))))

(defun lockstep--plan-edits (server edit)
  "Return the plans for the workspace EDIT of SERVER, unless it is stale."
  (let* ((changes (or (plist-get edit :documentChanges) (error "The edit names no version")))
         (plans (mapcar (lambda (change)
                          (let ((document (lockstep--document-at
                                           server (plist-get change :textDocument))))
                            (cons document
                                  (lockstep--resolve-edits document (plist-get change :edits)))))
                        changes)))
    (unless (length= (seq-uniq (mapcar #'car plans) #'eq) (length plans))
      (error "The edit names a file twice"))
    plans))

(defun lockstep--edit-busy (server params waited)
  "Return why the edit in PARAMS from SERVER must wait, or nil.
It has WAITED so many seconds.  Versions are not checked here: a stale
edit is refused once it may go on."
  (lockstep--sync server)
  (lockstep--busy
   (cl-loop for change across (or (map-nested-elt params '(:edit :documentChanges)) [])
            for document = (lockstep--find-document server (map-nested-elt change '(:textDocument :uri)))
            when document
            collect (cons (lockstep--document-buffer document)
                          (lockstep--locate-edits document (plist-get change :edits))))
   waited))

(defun lockstep--waited (params)
  "Return the seconds for which the server has held the edit in PARAMS, if known."
  (when-let* ((milliseconds (plist-get params :waitedMs)))
    (/ milliseconds 1000.0)))

(cl-defmethod lockstep--on-request (server (_method (eql 'editor/checkEdit)) params)
  "Say whether the edit in PARAMS from SERVER must wait."
  (if-let* ((reason (lockstep--unattended
                      (lockstep--edit-busy server params (or (lockstep--waited params) 0)))))
      (list :busy reason)
    (make-hash-table)))

(cl-defmethod lockstep--on-notification (server (_method (eql 'editor/waiting)) params)
  "Show what an edit of SERVER waits for, if PARAMS give a reason."
  (lockstep--set-waiting server 'edit (plist-get params :reason)))

(defun lockstep--apply-edit (server params since)
  "Return the answer to the edit in PARAMS, which SERVER sent at the time SINCE."
  (condition-case problem
      (lockstep--unattended
        (let* ((waited (lockstep--waited params))
               (reason (lockstep--edit-busy server params (or waited (- (float-time) since)))))
          (cond ((not reason)
                 (lockstep--edit-together (lockstep--plan-edits server (plist-get params :edit)))
                 (list :applied t))
                (waited (list :applied :json-false :busy reason))
                ;; An older server does not ask again.
                (t (lockstep--later (lambda () (lockstep--apply-edit server params since)) reason)))))
    (error (list :applied :json-false
                 :failureReason
                 (if (eq (car problem) 'inhibited-interaction)
                     "The file has changed on disk, or another Emacs is editing it"
                   (lockstep--unicode (error-message-string problem)))))))

(cl-defmethod lockstep--on-request (server (_method (eql 'workspace/applyEdit)) params)
  "Apply the edit in PARAMS from SERVER, and report the change before replying."
  (lockstep--apply-edit server params (float-time)))

;;;; Diagnostics

(defun lockstep--severity (type)
  "Return the protocol's severity for a Flymake diagnostic of TYPE."
  (let ((level (or (get type 'severity) (get (get type 'flymake-category) 'severity)
                   (warning-numeric-level :error))))
    (cond ((>= level (warning-numeric-level :error)) 1)
          ((>= level (warning-numeric-level :warning)) 2)
          (t 3))))

(defun lockstep--diagnostics (document)
  "Return what Flymake reports in DOCUMENT, in the protocol's form."
  (with-current-buffer (lockstep--document-buffer document)
    (save-restriction
      (widen)
      (mapcar (lambda (diagnostic)
                (list :uri (lockstep--document-uri document)
                      :range (lockstep--range (flymake-diagnostic-beg diagnostic)
                                              (flymake-diagnostic-end diagnostic))
                      :severity (lockstep--severity (flymake-diagnostic-type diagnostic))
                      :message (lockstep--unicode (flymake-diagnostic-text diagnostic))))
              (flymake-diagnostics)))))

(defun lockstep--checked-documents (server uri)
  "Return the Flymake documents of SERVER: all, or the one at URI."
  (lockstep--sync server)
  (seq-filter (lambda (document)
                (and (with-current-buffer (lockstep--document-buffer document)
                       (bound-and-true-p flymake-mode))
                     (or (null uri) (equal (url-unhex-string uri t)
                                           (url-unhex-string (lockstep--document-uri document) t)))))
              (lockstep--open-documents server)))

(defun lockstep--checking-p (document)
  "Return non-nil if Flymake awaits a report on DOCUMENT."
  (with-current-buffer (lockstep--document-buffer document)
    (seq-difference (flymake-running-backends)
                    (append (flymake-reporting-backends) (flymake-disabled-backends)))))

(defun lockstep--report-diagnostics (server uri deadline)
  "Answer with the diagnostics for URI of SERVER, by DEADLINE at the latest."
  (let ((documents (lockstep--checked-documents server uri)))
    (if (and (< (float-time) deadline) (seq-some #'lockstep--checking-p documents))
        (lockstep--later (lambda () (lockstep--report-diagnostics server uri deadline)))
      (list :diagnostics (vconcat (mapcan #'lockstep--diagnostics documents))))))

(cl-defmethod lockstep--on-request (server (_method (eql 'editor/diagnostics)) params)
  "Report the diagnostics of the document in PARAMS, or of all that SERVER has."
  (let ((uri (plist-get params :uri))
        (wait (/ (or (plist-get params :waitMs) 0) 1000.0)))
    (when (> wait 0)
      (dolist (document (lockstep--checked-documents server uri))
        (with-current-buffer (lockstep--document-buffer document)
          ;; Flymake's idle timer does not fire if Emacs was idle before the edit.
          (when (bound-and-true-p flymake-no-changes-timeout) (flymake-start)))))
    (lockstep--report-diagnostics server uri (+ (float-time) wait))))

(provide 'lockstep-edit)
;;; lockstep-edit.el ends here
