;;; lockstep-sync.el --- Keep the server in step with file buffers  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Each document has a shadow: a hidden buffer with the text that the
;; server holds.  The change hooks only say where to look for a
;; difference.  They can be inhibited, and do not run for a change made
;; through an indirect buffer, so the modification tick decides whether
;; they saw everything; if not, the whole text is compared.
;;
;; Changes are sent after every command, as soon as Emacs waits, and
;; before every request.

;;; Code:

(require 'lockstep-server)

(cl-defstruct (lockstep--document (:constructor lockstep--make-document) (:copier nil))
  "A file buffer, as one server knows it."
  server buffer file mode
  (uri nil :documentation "Nil if the server is not told of this buffer.")
  shadow version dirty
  (tick nil :documentation "The modification tick that HEAD and TAIL account for, if any.")
  (head nil :documentation "How many characters at the start are unchanged; nil if all.")
  (tail nil :documentation "How many at the end are."))

(defvar-local lockstep--documents nil
  "This buffer's documents: one for each server whose project holds it.")
(put 'lockstep--documents 'permanent-local t)

(defvar lockstep--last-version 0
  "The last version given out.  None is used twice, even by a reopened file.")

(defvar lockstep--sync-timer nil
  "The timer that sends changes made outside of any command.")

(defvar lockstep--edited-functions nil
  "Functions called with a server when it has been sent a change.")

(defconst lockstep--largest-document (* 8 1024 1024)
  "The most characters in a buffer that a server is told of.")

(defconst lockstep--document-hooks
  '((before-change-functions lockstep--before-change 100)
    (after-change-functions lockstep--after-change -100)
    (after-save-hook lockstep--after-save -100)
    (after-revert-hook lockstep--after-revert -100)
    (kill-buffer-hook lockstep--sync-soon 0))
  "The local hooks of a document, with their functions and depths.")

(dolist (entry lockstep--document-hooks)
  (put (cadr entry) 'permanent-local-hook t))

;;;; Positions

(defun lockstep--position (point)
  "Return POINT of the current buffer as a position of the protocol."
  (save-excursion
    (save-restriction
      (widen)
      (goto-char point)
      (let ((selective-display nil))
        (list :line (1- (line-number-at-pos))
              :character (- (point) (progn (forward-line 0) (point))))))))

(defun lockstep--range (start end)
  "Return the text from START to END as a range of the protocol."
  (list :start (lockstep--position start) :end (lockstep--position end)))

(defun lockstep--point (document position)
  "Return the point in DOCUMENT for POSITION."
  (with-current-buffer (lockstep--document-shadow document)
    (goto-char (point-min))
    (forward-line (plist-get position :line))
    (min (+ (point) (plist-get position :character)) (line-end-position))))

;;;; Noticing changes

(defun lockstep--before-change (_start _end)
  "Find out whether the buffer was changed behind the hooks' back."
  (dolist (document lockstep--documents)
    (unless (eql (lockstep--document-tick document) (buffer-chars-modified-tick))
      (setf (lockstep--document-tick document) nil))))

(defun lockstep--after-change (start end _length)
  "Note that the text from START to END is new."
  (let ((head (1- start))
        (tail (max 0 (- (1+ (buffer-size)) end))))
    (dolist (document lockstep--documents)
      (cl-callf (lambda (old) (min head (or old head))) (lockstep--document-head document))
      (cl-callf (lambda (old) (min tail (or old tail))) (lockstep--document-tail document))
      (when (lockstep--document-tick document)
        (setf (lockstep--document-tick document) (buffer-chars-modified-tick)))))
  (lockstep--sync-soon))

(defun lockstep--after-save ()
  "Tell the servers that the current buffer was saved."
  (lockstep--sync-all)
  (dolist (document lockstep--documents)
    (lockstep--sync-document document t)
    (lockstep--notify (lockstep--document-server document) :textDocument/didSave
                      (list :textDocument (list :uri (lockstep--document-uri document))))))

(defun lockstep--after-revert ()
  "Tell the servers the text of the current buffer after a revert."
  (dolist (document lockstep--documents)
    (lockstep--sync-document document t)))

(defun lockstep--sync-soon ()
  "Send every change as soon as Emacs waits."
  (unless (memq lockstep--sync-timer timer-list)
    (setq lockstep--sync-timer (run-at-time 0 nil #'lockstep--sync-all))))

;;;; Sending them

(defun lockstep--take-noted-change (document)
  "Copy what the hooks noted in DOCUMENT to its shadow, and return that change.
Return nil if the text there is the same.  The buffer is current and wide."
  (when-let* ((head (lockstep--document-head document)))
    (let* ((shadow (lockstep--document-shadow document))
           (shorter (min (buffer-size) (buffer-size shadow)))
           (head (min head shorter))
           (tail (min (lockstep--document-tail document) (- shorter head)))
           (text (buffer-substring-no-properties (1+ head) (- (point-max) tail))))
      (with-current-buffer shadow
        (let ((start (1+ head)) (end (- (point-max) tail)))
          (unless (equal text (buffer-substring-no-properties start end))
            (prog1 (list :range (lockstep--range start end) :text (lockstep--unicode text))
              (delete-region start end)
              (goto-char start)
              (insert text))))))))

(defun lockstep--take-whole-text (document)
  "Copy the current buffer to the shadow of DOCUMENT, and return its text."
  (let ((text (buffer-substring-no-properties (point-min) (point-max))))
    (with-current-buffer (lockstep--document-shadow document)
      (erase-buffer)
      (insert text))
    (lockstep--unicode text)))

(defun lockstep--take-change (document thorough)
  "Bring the shadow of DOCUMENT up to date, and return the change, if any.
If THOROUGH, do not rely on the hooks.  The buffer is current."
  (let ((all-noted (eql (lockstep--document-tick document) (buffer-chars-modified-tick)))
        (case-fold-search nil)
        (inhibit-quit t))
    (save-restriction
      (widen)
      (let ((noted (lockstep--take-noted-change document)))
        (setf (lockstep--document-head document) nil
              (lockstep--document-tail document) nil
              (lockstep--document-tick document) (buffer-chars-modified-tick))
        (if (or (and all-noted (not thorough))
                (zerop (compare-buffer-substrings
                        nil nil nil (lockstep--document-shadow document) nil nil)))
            noted
          (list :text (lockstep--take-whole-text document)))))))

(defun lockstep--composing-p ()
  "Return non-nil if an input method has unfinished text in the current buffer."
  ;; An input method turns itself off while it reads the rest of a character.
  (and current-input-method (null input-method-function)))

(defun lockstep--dirty-p ()
  "Return t if the current buffer has text that is not saved."
  ;; An input method leaves the buffer unmodified until the character is whole.
  (and (or (buffer-modified-p) (lockstep--composing-p)) t))

(defun lockstep--send-state (document)
  "Tell the server whether DOCUMENT is modified.  Its buffer is current."
  (let ((dirty (lockstep--dirty-p)))
    (setf (lockstep--document-dirty document) dirty)
    (lockstep--notify (lockstep--document-server document) :document/state
                      (list :uri (lockstep--document-uri document)
                            :version (lockstep--document-version document)
                            :dirty (or dirty :json-false)))))

(defun lockstep--sync-document (document &optional thorough)
  "Send what has changed in DOCUMENT.  If THOROUGH, compare all of its text."
  (with-current-buffer (lockstep--document-buffer document)
    (let ((server (lockstep--document-server document))
          (change (lockstep--take-change document thorough)))
      (when change
        (setf (lockstep--document-version document) (cl-incf lockstep--last-version))
        (lockstep--notify server :textDocument/didChange
                          (list :textDocument (list :uri (lockstep--document-uri document)
                                                    :version (lockstep--document-version document))
                                :contentChanges (vector change)))
        (run-hook-with-args 'lockstep--edited-functions server))
      (when (or change (not (eq (lockstep--document-dirty document) (lockstep--dirty-p))))
        (lockstep--send-state document)))))

;;;; Opening and closing

(defun lockstep--open-documents (server)
  "Return the documents that SERVER knows of."
  (seq-filter #'lockstep--document-uri (hash-table-values (lockstep--server-documents server))))

(defun lockstep--find-document (server uri)
  "Return the document that SERVER knows by URI, if any."
  (seq-find (lambda (document) (equal (lockstep--document-uri document) uri))
            (lockstep--open-documents server)))

(defun lockstep--shareable-p (server)
  "Return non-nil if the current buffer has the text of a file of SERVER."
  (and enable-multibyte-characters
       (<= (buffer-size) lockstep--largest-document)
       (not (derived-mode-p 'hexl-mode 'archive-mode 'tar-mode 'image-mode 'doc-view-mode))
       (equal (file-remote-p buffer-file-name) (lockstep--tramp-host server))
       ;; Compressed or encrypted.
       (not (find-file-name-handler (file-local-name buffer-file-name) 'insert-file-contents))
       (string-prefix-p (lockstep--server-root server)
                        (if (lockstep--tramp-host server) (or (lockstep--true-name) buffer-file-name)
                          (file-truename buffer-file-name)))
       (not (lockstep--find-document server (lockstep--buffer-uri server)))))

(defun lockstep--open (server)
  "Make a document of the current buffer, and tell SERVER if it is concerned."
  (let ((document (lockstep--make-document :server server :buffer (current-buffer)
                                           :file buffer-file-name :mode major-mode)))
    (puthash (current-buffer) document (lockstep--server-documents server))
    (when (lockstep--shareable-p server)
      (setf (lockstep--document-uri document) (lockstep--buffer-uri server)
            (lockstep--document-shadow document) (generate-new-buffer " *lockstep shadow*" t)
            (lockstep--document-version document) (cl-incf lockstep--last-version)
            (lockstep--document-tick document) (buffer-chars-modified-tick))
      (push document lockstep--documents)
      (pcase-dolist (`(,hook ,function ,depth) lockstep--document-hooks)
        (add-hook hook function depth t))
      (lockstep--notify
       server :textDocument/didOpen
       (list :textDocument
             (list :uri (lockstep--document-uri document)
                   :languageId (string-remove-suffix "-mode" (symbol-name major-mode))
                   :version (lockstep--document-version document)
                   :text (save-restriction (widen) (lockstep--take-whole-text document)))))
      (lockstep--send-state document))))

(defun lockstep--close (document)
  "Forget DOCUMENT, and tell its server."
  (let ((server (lockstep--document-server document))
        (buffer (lockstep--document-buffer document)))
    (remhash buffer (lockstep--server-documents server))
    (when (lockstep--document-uri document)
      (kill-buffer (lockstep--document-shadow document))
      (when (buffer-live-p buffer)
        (with-current-buffer buffer
          (unless (setq lockstep--documents (delq document lockstep--documents))
            (pcase-dolist (`(,hook ,function ,_) lockstep--document-hooks)
              (remove-hook hook function t)))))
      ;; A second buffer for the same file now takes its place.
      (dolist (other (hash-table-values (lockstep--server-documents server)))
        (when (equal (lockstep--document-file other) (lockstep--document-file document))
          (lockstep--close other)))
      (lockstep--notify server :textDocument/didClose
                        (list :textDocument (list :uri (lockstep--document-uri document))))
      (run-hook-with-args 'lockstep--edited-functions server))))

(defun lockstep--outdated-p (document)
  "Return non-nil if DOCUMENT no longer describes its buffer."
  (let ((buffer (lockstep--document-buffer document)))
    (not (and (buffer-live-p buffer)
              (equal (lockstep--document-file document) (buffer-file-name buffer))
              (or (eq (lockstep--document-mode document) (buffer-local-value 'major-mode buffer))
                  ;; Only Hexl mode changes what the text of a buffer stands for.
                  (not (memq 'hexl-mode (list (lockstep--document-mode document)
                                              (buffer-local-value 'major-mode buffer)))))))))

(defun lockstep--sync (server)
  "Tell SERVER of every buffer that was opened, changed, renamed or killed."
  (when (lockstep--ready-p server)
    (let ((documents (lockstep--server-documents server)))
      ;; A full pipe lets other code run, so each is looked up only when its turn comes.
      (dolist (buffer (hash-table-keys documents))
        (when-let* ((document (gethash buffer documents)))
          (cond ((lockstep--outdated-p document) (lockstep--close document))
                ((lockstep--document-uri document) (lockstep--sync-document document)))))
      (dolist (buffer (buffer-list))
        (when (and (buffer-live-p buffer) (buffer-file-name buffer)
                   (not (gethash buffer documents)) (lockstep--ready-p server))
          (with-current-buffer buffer (lockstep--open server)))))))

(defun lockstep--sync-all ()
  "Bring every server up to date."
  ;; An error would take this function off `post-command-hook'.
  (with-demoted-errors "Lockstep: %S"
    (save-match-data (mapc #'lockstep--sync lockstep--servers))))

(defun lockstep--sync-follow-state (server)
  "Open the documents of SERVER when it is ready, and forget them when not."
  (if (lockstep--ready-p server)
      (lockstep--sync server)
    (mapc #'lockstep--close (hash-table-values (lockstep--server-documents server))))
  (let ((change (if (seq-some #'lockstep--ready-p lockstep--servers) #'add-hook #'remove-hook)))
    (funcall change 'post-command-hook #'lockstep--sync-all)
    (funcall change 'find-file-hook #'lockstep--sync-soon)))

(add-hook 'lockstep--state-functions #'lockstep--sync-follow-state -100)
(add-hook 'lockstep--before-request-functions #'lockstep--sync)

(provide 'lockstep-sync)
;;; lockstep-sync.el ends here
