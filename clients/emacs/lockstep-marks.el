;;; lockstep-marks.el --- Review the agent's changes where they are  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Marks the session's changes in file buffers, with overlays, until each
;; is kept or undone.

;;; Code:

(require 'lockstep-hunks)
(require 'lockstep-review)

(defcustom lockstep-show-marks t
  "Non-nil means to mark the agent's changes in the buffers of their files."
  :type 'boolean :group 'lockstep)

(defconst lockstep--largest-marked (* 1024 1024)
  "The most characters in a buffer that is marked.")

(defconst lockstep--most-marked-files 500
  "How many files a session may change and still be marked.
Its whole diff is fetched after each change.")

(defvar lockstep--marks-timer nil
  "The timer that brings the marks up to date.")

(defvar-local lockstep--marked nil
  "What this buffer's marks were drawn for, as (FILE . TICK).")

;;;; Drawing

(defun lockstep--marked-file-name (session file)
  "Return the full name of FILE, which SESSION changed."
  (let ((path (plist-get file :path)))
    ;; `expand-file-name' would take a name that starts with ~ for a home folder.
    (if (string-prefix-p "/" path) path
      (concat (lockstep--server-root (lockstep--session-server session)) path))))

(defun lockstep--marked-file ()
  "Return (SESSION . FILE) if this buffer's file has a hunk to mark."
  (when-let* ((name (and buffer-file-truename (expand-file-name buffer-file-truename))))
    (cl-loop for server in lockstep--servers
             for session = (lockstep--server-session server)
             thereis (when-let* ((files (and session (lockstep--session-marked session)))
                                 (file (or (assoc name files) (assoc buffer-file-name files))))
                       (cons session (cdr file))))))

(defun lockstep--mark-overlays ()
  "Return each mark of the current buffer, in order."
  (save-restriction
    (widen)
    (seq-sort-by #'overlay-start #'< (seq-filter (lambda (overlay) (overlay-get overlay 'lockstep-hunk))
                                                 (overlays-in (point-min) (point-max))))))

(defun lockstep--draw-marks (file)
  "Mark the hunks of FILE in the current buffer, in place of any others."
  (mapc #'delete-overlay (lockstep--mark-overlays))
  (setq lockstep--marked (and file (cons file (buffer-chars-modified-tick))))
  (when (and file (<= (buffer-size) lockstep--largest-marked))
    (save-excursion
      (save-restriction
        (widen)
        (goto-char (point-min))
        (let* ((line 0)
               (go (lambda (to) (forward-line (- to (cl-shiftf line to))) (point))))
          (dolist (run (lockstep--locate-hunks
                        (plist-get file :hunks) (plist-get file :lines)
                        (lockstep--split-lines (buffer-substring-no-properties (point-min) (point-max)))))
            (let ((overlay (make-overlay (funcall go (lockstep--run-first run))
                                         (funcall go (lockstep--run-end run)))))
              (overlay-put overlay 'lockstep-hunk (lockstep--run-hunk-id run))
              (overlay-put overlay 'face 'diff-added)
              (overlay-put overlay 'priority -60)
              (overlay-put overlay 'before-string
                           (lockstep--face 'diff-removed
                                           (mapconcat (lambda (text) (concat (lockstep--plain text) "\n"))
                                                      (lockstep--run-removed run) ""))))))))))

(defun lockstep--mark-buffer ()
  "Mark the current buffer anew if need be, or ask for what that takes."
  (pcase-let ((`(,session . ,file) (lockstep--marked-file)))
    (cond ((and file (not (plist-get file :lines)))
           (lockstep--request (lockstep--session-server session) :blob/read
                              (lockstep--session-params session :digest (plist-get file :after))
                              (lambda (blob)
                                (plist-put file :lines (lockstep--split-lines (plist-get blob :text)))
                                (lockstep--update-marks-soon))
                              #'ignore))
          ((not (and (eq file (car lockstep--marked))
                     (or (null file) (eql (cdr lockstep--marked) (buffer-chars-modified-tick)))))
           (lockstep--draw-marks file)))))

(defun lockstep--take-marked (session diff)
  "Keep the files of DIFF, which is that of SESSION, that have hunks to mark."
  (setf (lockstep--session-marked session)
        (cl-loop for file across (plist-get diff :files)
                 for hunks = (seq-filter (lambda (hunk)
                                           (and (string-prefix-p "@@" (plist-get hunk :diff))
                                                (not (lockstep--true-p (plist-get hunk :kept)))
                                                (not (member (plist-get hunk :id)
                                                             (lockstep--session-kept session)))))
                                         (plist-get file :hunks))
                 ;; All of a moved file would look new.
                 when (and hunks (plist-get file :after) (not (plist-get file :from)))
                 collect (cons (lockstep--marked-file-name session file) (plist-put file :hunks hunks)))))

(defun lockstep--update-marks ()
  "Ask for the diff of each session that has a new one, and mark every buffer."
  (dolist (session (delq nil (mapcar #'lockstep--server-session lockstep--servers)))
    (when (and (lockstep--session-live-p session) (cl-shiftf (lockstep--session-marks-outdated session) nil))
      (if (> (hash-table-count (lockstep--session-changed-paths session)) lockstep--most-marked-files)
          (setf (lockstep--session-marked session) nil)
        (lockstep--request (lockstep--session-server session) :session/diff (lockstep--session-params session)
                           (lambda (diff) (lockstep--take-marked session diff) (lockstep--update-marks-soon))
                           #'ignore))))
  (dolist (buffer (buffer-list))
    (when (buffer-live-p buffer)
      (with-current-buffer buffer (lockstep--mark-buffer)))))

(defun lockstep--update-marks-soon (&rest _)
  "Mark the buffers anew once the user pauses.  Till then, overlays just move."
  (when lockstep--marks-timer (cancel-timer lockstep--marks-timer))
  (setq lockstep--marks-timer (run-at-time 0.2 nil #'lockstep--update-marks)))

(defun lockstep--marks-follow-event (session event)
  "Have the buffers marked anew if EVENT of SESSION bears on them."
  (when (and lockstep-show-marks (lockstep--session-changed-turn session)
             (member (plist-get event :type) '("loaded" "files.changed")))
    (setf (lockstep--session-marks-outdated session) t)
    (add-hook 'find-file-hook #'lockstep--update-marks-soon)
    (lockstep--update-marks-soon)))

(defun lockstep--marks-follow-edit (server)
  "Have the buffers of SERVER marked anew, since one has changed."
  (when-let* ((session (lockstep--server-session server)))
    (when (lockstep--session-marked session) (lockstep--update-marks-soon))))

(add-hook 'lockstep--event-functions #'lockstep--marks-follow-event)
(add-hook 'lockstep--edited-functions #'lockstep--marks-follow-edit)
(add-hook 'lockstep--switch-functions #'lockstep--update-marks-soon)

;;;; Commands

(defun lockstep--marked-hunks (extent)
  "Return (FILE . IDS) for the hunks that the prefix argument EXTENT means."
  (let* ((all (> (prefix-numeric-value extent) 4))
         (file (and (not all) (cdr (lockstep--marked-file))))
         (files (if all (mapcar #'cdr (lockstep--session-marked (lockstep--current-session)))
                  (and file (list file)))))
    (unless files (user-error "No changes by the agent are marked here"))
    (cons file
          (if extent
              (cl-loop for file in files append (mapcar (lambda (hunk) (plist-get hunk :id))
                                                        (plist-get file :hunks)))
            (list (overlay-get
                   (or (seq-find (lambda (overlay)
                                   (<= (save-excursion (goto-char (overlay-start overlay)) (line-beginning-position))
                                       (point)
                                       (if (= (overlay-start overlay) (overlay-end overlay))
                                           (save-excursion (goto-char (overlay-end overlay)) (line-end-position))
                                         (1- (overlay-end overlay)))))
                                 (lockstep--mark-overlays))
                       (user-error "Point is not on a marked change"))
                   'lockstep-hunk))))))

;;;###autoload (autoload 'lockstep-keep-change "lockstep" nil t)
(defun lockstep-keep-change (&optional extent)
  "Take the mark off the change at point.  It can still be undone in the review.
EXTENT is the prefix argument: once for the file, twice for all files."
  (interactive "P")
  (pcase-let ((`(,file . ,ids) (lockstep--marked-hunks extent))
              (session (lockstep--current-session)))
    ;; A server of the first release does not know this request, so they are also noted here.
    (lockstep--request (lockstep--session-server session) :session/keep
                       (lockstep--session-params session :path (plist-get file :path) :hunks (vconcat ids))
                       nil #'ignore)
    (cl-callf2 append ids (lockstep--session-kept session))
    (lockstep--take-marked session (lockstep--session-call session :session/diff))
    (lockstep--update-marks)))

;;;###autoload (autoload 'lockstep-undo-change "lockstep" nil t)
(defun lockstep-undo-change (&optional extent)
  "Undo the marked change at point.
EXTENT is the prefix argument: once for the file, twice for all files."
  (interactive "P")
  (when (lockstep--session-turn (lockstep--current-session))
    (user-error "The agent is still working; cancel its turn, or undo when it is done"))
  (pcase-let ((`(,file . ,ids) (lockstep--marked-hunks extent)))
    (apply #'lockstep--undo nil file ids)))

(defun lockstep--mark-starts (session file backward)
  "Return the start of each mark in the buffer of FILE, which SESSION changed.
If BACKWARD, the last comes first."
  (unless (plist-get file :lines)
    (plist-put file :lines (lockstep--split-lines
                            (plist-get (lockstep--session-call session :blob/read :digest (plist-get file :after))
                                       :text))))
  (lockstep--draw-marks file)
  (funcall (if backward #'reverse #'identity) (mapcar #'overlay-start (lockstep--mark-overlays))))

;;;###autoload (autoload 'lockstep-next-change "lockstep" nil t)
(defun lockstep-next-change (&optional backward)
  "Go to the next marked change, here or in another file.
If BACKWARD, go to the previous one."
  (interactive)
  (let* ((session (lockstep--current-session))
         (files (funcall (if backward #'reverse #'identity) (lockstep--session-marked session)))
         (here (cl-position (cdr (lockstep--marked-file)) files :key #'cdr))
         (near (and here (seq-find (lambda (start) (if backward (< start (point)) (> start (point))))
                                   (lockstep--mark-starts session (cdr (nth here files)) backward)))))
    (goto-char
     (or near
         (cl-loop with split = (if here (1+ here) 0)
                  for (name . file) in (append (nthcdr split files) (seq-take files split))
                  for buffer = (and (file-exists-p name) (find-file-noselect name))
                  for start = (and buffer (with-current-buffer buffer
                                            (car (lockstep--mark-starts session file backward))))
                  when start do (pop-to-buffer-same-window buffer) and return start)
         (user-error "No changes by the agent are marked")))))

;;;###autoload (autoload 'lockstep-previous-change "lockstep" nil t)
(defun lockstep-previous-change ()
  "Go to the previous marked change, here or in another file."
  (interactive)
  (lockstep-next-change t))

(provide 'lockstep-marks)
;;; lockstep-marks.el ends here
