;;; lockstep-marks.el --- Review the agent's changes where they are  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Marks the agent's changes in file buffers until each is kept or
;; undone.  The server says where they are; between its answers, the
;; overlays follow the typing.

;;; Code:

(require 'lockstep-review)

(defcustom lockstep-show-marks t
  "Non-nil means to mark the agent's changes in the buffers of their files."
  :type 'boolean :group 'lockstep)

(defface lockstep-added
  '((((class color) (min-colors 257) (background dark)) :background "#1c3a22" :extend t)
    (((class color) (min-colors 257) (background light)) :background "#dcf8dc" :extend t)
    (t :inherit diff-added :extend t))
  "Face for the lines that the agent added to a buffer.
Where there are enough colours, it leaves those of the text alone."
  :group 'lockstep)

(defface lockstep-removed '((t :inherit diff-removed :extend t))
  "Face for the lines that the agent removed from a buffer."
  :group 'lockstep)

(defconst lockstep--most-removed-lines 200
  "How many removed lines a mark shows.")

(defvar lockstep--marks-timer nil
  "The timer that brings the marks up to date.")

(defvar lockstep--marks-outdated nil
  "The servers that are to be asked about all their files.")

(defvar-local lockstep--marked nil
  "The server's answer that this buffer's marks were drawn from.")

(defvar-local lockstep--marks-version nil
  "The version of this buffer whose marks were last asked for.")

;;;; Drawing

(defun lockstep--mark-overlays ()
  "Return each mark of the current buffer, in order."
  (save-restriction
    (widen)
    (seq-sort-by #'overlay-start #'< (seq-filter (lambda (overlay) (overlay-get overlay 'lockstep-run))
                                                 (overlays-in (point-min) (point-max))))))

(defun lockstep--removed-text (lines)
  "Return the removed LINES, as they are shown in a buffer."
  (let ((more (- (length lines) lockstep--most-removed-lines)))
    (lockstep--face 'lockstep-removed
                    (concat (mapconcat (lambda (text) (concat (lockstep--plain text) "\n"))
                                       (seq-take lines lockstep--most-removed-lines) "")
                            (and (> more 0) (format "and %s\n" (lockstep--counted more "more line")))))))

(defun lockstep--draw-marks (file)
  "Mark each run of FILE in the current buffer, in place of any others."
  (mapc #'delete-overlay (lockstep--mark-overlays))
  (setq lockstep--marked file)
  (save-excursion
    (save-restriction
      (widen)
      (goto-char (point-min))
      (let* ((line 0)
             (go (lambda (to) (forward-line (- to line)) (setq line to) (point))))
        (seq-doseq (run (seq-sort-by (lambda (run) (plist-get run :first)) #'< (plist-get file :runs)))
          (let* ((start (funcall go (plist-get run :first)))
                 (unended (not (bolp)))
                 (overlay (make-overlay start (save-excursion
                                                (forward-line (- (plist-get run :last) line))
                                                (point)))))
            (overlay-put overlay 'lockstep-run run)
            (when lockstep-show-marks
              (overlay-put overlay 'face 'lockstep-added)
              (overlay-put overlay 'priority -60)
              (overlay-put overlay 'before-string
                           (concat (and unended "\n") (lockstep--removed-text (plist-get run :removed)))))))))))

(defun lockstep--marks-fit-p (server file)
  "Return non-nil if FILE, an answer of SERVER, is about this buffer's text."
  (let ((document (gethash (current-buffer) (lockstep--server-documents server))))
    (and document (lockstep--document-uri document)
         (eql (plist-get file :version) (lockstep--document-version document)))))

(defun lockstep--marked-file ()
  "Return (SERVER . FILE) if a server has listed this buffer's file."
  (when-let* ((name (lockstep--true-name)))
    (seq-some (lambda (server)
                (when-let* ((file (gethash name (lockstep--server-marks server))))
                  (cons server file)))
              lockstep--servers)))

(defun lockstep--take-marks (server result &optional uri)
  "Keep and draw RESULT, an answer of SERVER about URI or else all files."
  (let ((marks (lockstep--server-marks server))
        ;; A remote project's URIs are true names already, and asking would take the network.
        (name (lambda (uri) (funcall (if (lockstep--server-remote server) #'identity #'file-truename)
                                     (lockstep--file uri server)))))
    ;; A file stays listed, since the user's own undo can bring its marks back.
    (dolist (key (if uri (list (funcall name uri)) (hash-table-keys marks)))
      (puthash key '(:runs []) marks))
    (seq-doseq (file (plist-get result :files))
      (puthash (funcall name (plist-get file :uri)) file marks)))
  (lockstep--sync server)
  (dolist (buffer (buffer-list))
    (with-current-buffer buffer
      (pcase-let ((`(,owner . ,file) (lockstep--marked-file)))
        (cond ((eq file lockstep--marked))
              ((or (seq-empty-p (plist-get file :runs)) (lockstep--marks-fit-p owner file))
               (lockstep--draw-marks file))
              ;; The user has typed since, perhaps before this file was known to have marks.
              ((not uri) (setq lockstep--marks-version nil)
               (lockstep--update-marks-soon)))))))

;;;; Asking

(defun lockstep--ask-for-marks (server &optional uri)
  "Ask SERVER for every mark, or those of URI, without waiting."
  (lockstep--request server :marks/list (lockstep--present :uri uri)
                     (lambda (result) (lockstep--take-marks server result uri))
                     #'ignore))

(defun lockstep--update-marks ()
  "Ask about each file in which a mark may have changed."
  (dolist (server (seq-filter #'lockstep--ready-p lockstep--servers))
    (lockstep--sync server)
    (let ((all (memq server lockstep--marks-outdated)))
      (when all
        (setq lockstep--marks-outdated (delq server lockstep--marks-outdated))
        (lockstep--ask-for-marks server))
      (dolist (document (lockstep--open-documents server))
        (with-current-buffer (lockstep--document-buffer document)
          (let ((version (lockstep--document-version document)))
            (when (and (not (eql version (cl-shiftf lockstep--marks-version version))) (not all)
                       (or lockstep--marked (lockstep--marked-file)))
              (lockstep--ask-for-marks server (lockstep--document-uri document)))))))))

(defun lockstep--update-marks-soon (&rest _)
  "Update each mark shortly, and no more than five times a second."
  (unless (memq lockstep--marks-timer timer-list)
    (setq lockstep--marks-timer (run-at-time 0.2 nil #'lockstep--update-marks))))

(defun lockstep--renew-marks (server)
  "Have every mark of SERVER asked for, if it is ready."
  (when (lockstep--ready-p server)
    (cl-pushnew server lockstep--marks-outdated)
    (add-hook 'find-file-hook #'lockstep--update-marks-soon)
    (lockstep--update-marks-soon)))

(cl-defmethod lockstep--on-notification (server (_method (eql 'marks/changed)) _params)
  "Ask SERVER for every mark again."
  (lockstep--renew-marks server))

(add-hook 'lockstep--state-functions #'lockstep--renew-marks)
(add-hook 'lockstep--edited-functions #'lockstep--update-marks-soon)

;;;; Commands

(defun lockstep--fresh-marks ()
  "Bring every mark of this project up to date, and return its server."
  (let ((server (or (car (lockstep--marked-file)) (lockstep--current-server))))
    (lockstep--take-marks server (lockstep--call server :marks/list))
    server))

(defun lockstep--marked-files (server)
  "Return the names of the files in which SERVER has a mark, in order."
  (sort (cl-loop for name being the hash-keys of (lockstep--server-marks server) using (hash-values file)
                 unless (seq-empty-p (plist-get file :runs)) collect name)
        #'string<))

(defun lockstep--run-at-point ()
  "Return the run whose mark is on this line."
  (let ((start (line-beginning-position)) (end (line-end-position)))
    (overlay-get (or (seq-find (lambda (overlay)
                                 (and (<= (overlay-start overlay) end)
                                      (or (< start (overlay-end overlay)) (<= start (overlay-start overlay)))))
                               (lockstep--mark-overlays))
                     (user-error "Point is not on a marked change"))
                 'lockstep-run)))

(defun lockstep--marks-within (server extent)
  "Return (PARAMS . FILES) for each mark of SERVER within the prefix EXTENT."
  (let* ((all (> (prefix-numeric-value extent) 4))
         (names (seq-filter (lambda (name) (or all (equal name (lockstep--true-name))))
                            (lockstep--marked-files server)))
         (files (mapcar (lambda (name) (gethash name (lockstep--server-marks server))) names)))
    (unless files (user-error "No changes by the agent are marked here"))
    (cons (unless all (list :uri (plist-get (car files) :uri))) files)))

;;;###autoload (autoload 'lockstep-keep-change "lockstep" nil t)
(defun lockstep-keep-change (&optional extent)
  "Take the mark off the change at point.  It can still be undone in the review.
EXTENT is the prefix argument: once for the file, twice for all files."
  (interactive "P")
  (let ((server (lockstep--fresh-marks)))
    (if extent
        (lockstep--call server :marks/keep (car (lockstep--marks-within server extent)))
      (let ((run (lockstep--run-at-point)))
        (lockstep--call server :session/keep (list :sessionId (plist-get run :sessionId)
                                                   :hunks (vector (plist-get run :hunkId))))))
    (lockstep--fresh-marks)))

(defun lockstep--undo-marks (server extent)
  "Undo each mark of SERVER within the prefix EXTENT, if the user agrees."
  (pcase-let* ((`(,params . ,files) (lockstep--marks-within server extent))
               (runs (seq-mapcat (lambda (file) (plist-get file :runs)) files)))
    (when (y-or-n-p (format "Undo %s in %s? " (lockstep--counted (length runs) "marked change")
                            (lockstep--counted (length files) "file")))
      (let* ((ids (delete-dups (mapcar (lambda (run) (plist-get run :sessionId)) runs)))
             (result (lockstep--call server :marks/undo params))
             (mergeable (mapconcat #'lockstep--one-line (plist-get result :mergeable) ", ")))
        (lockstep--undid server ids result)
        (when (and (not (string-empty-p mergeable))
                   (y-or-n-p (format "The agent's lines in %s were reformatted.  Undo them too? " mergeable)))
          (lockstep--undid server ids (lockstep--call server :marks/undo (append '(:merge t) params))))))))

;;;###autoload (autoload 'lockstep-undo-change "lockstep" nil t)
(defun lockstep-undo-change (&optional extent)
  "Undo the marked change at point.
EXTENT is the prefix argument: once for the file, twice for all files."
  (interactive "P")
  (let ((server (lockstep--fresh-marks)))
    (if extent
        (lockstep--undo-marks server extent)
      (let ((run (lockstep--run-at-point)))
        (lockstep--undo-in (lockstep--session-by-id server (plist-get run :sessionId))
                           nil nil (list (plist-get run :hunkId)) t)))
    (lockstep--fresh-marks)))

(defun lockstep--mark-starts (backward)
  "Return the start of each mark in this buffer; if BACKWARD, the last first."
  (funcall (if backward #'reverse #'identity) (mapcar #'overlay-start (lockstep--mark-overlays))))

(defun lockstep--visit-next-marks (server backward)
  "Visit the next marked file of SERVER, and return the start of its first mark.
If BACKWARD, that is the previous file and its last mark."
  (let* ((names (funcall (if backward #'reverse #'identity) (lockstep--marked-files server)))
         (later (cdr (member (lockstep--true-name) names))))
    (cl-loop for name in (append later (butlast names (length later)))
             for buffer = (and (or (file-exists-p name) (find-buffer-visiting name)) (find-file-noselect name))
             for start = (and buffer (with-current-buffer buffer
                                       (lockstep--fresh-marks)
                                       (car (lockstep--mark-starts backward))))
             when start do (pop-to-buffer-same-window buffer) and return start)))

;;;###autoload (autoload 'lockstep-next-change "lockstep" nil t)
(defun lockstep-next-change (&optional backward)
  "Go to the next marked change, here or in another file.
If BACKWARD, go to the previous one."
  (interactive)
  (let* ((server (lockstep--fresh-marks))
         (start (or (seq-find (lambda (start) (if backward (< start (point)) (> start (point))))
                              (lockstep--mark-starts backward))
                    (lockstep--visit-next-marks server backward)
                    (user-error "No changes by the agent are marked")))
         (starts (lockstep--mark-starts nil)))
    (unless (<= (point-min) start (point-max)) (widen))
    (goto-char start)
    (message "Change %d of %d in this file: %s" (1+ (cl-position start starts)) (length starts)
             (substitute-command-keys "\\[lockstep-keep-change] keeps, \\[lockstep-undo-change] undoes"))))

;;;###autoload (autoload 'lockstep-previous-change "lockstep" nil t)
(defun lockstep-previous-change ()
  "Go to the previous marked change, here or in another file."
  (interactive)
  (lockstep-next-change t))

(provide 'lockstep-marks)
;;; lockstep-marks.el ends here
