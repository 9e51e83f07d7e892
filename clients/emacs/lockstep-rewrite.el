;;; lockstep-rewrite.el --- Rewrite the region in place  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; A rewrite runs in a session of its own, so it needs no chat and does
;; not wait for a turn.  An overlay shows its reply as it streams; the
;; buffer changes only at the end, by an ordinary edit.

;;; Code:

(require 'lockstep-marks)

(defface lockstep-rewriting '((t :inherit secondary-selection :extend t))
  "Face for text that is being rewritten."
  :group 'lockstep)

(defvar lockstep-rewrite-history nil
  "The instructions that were given for rewrites, newest first.")

(defconst lockstep--rewrite-lines 12
  "How many lines of a rewrite's reply show while it streams.")

(defvar lockstep--last-finished nil
  "The end of the latest turn, as (SESSION-ID . EVENT).
A rewrite that fails at once may end before its id is known.")

(defun lockstep--draw-rewrite (overlay)
  "Show the instruction and the reply so far beneath the text of OVERLAY."
  (when (overlay-buffer overlay)
    (with-current-buffer (overlay-buffer overlay)
      (overlay-put
       overlay 'after-string
       (concat (unless (memq (char-before (overlay-end overlay)) '(nil ?\n)) "\n")
               (lockstep--face '(lockstep-tool default)
                               (concat (lockstep--glyph "✎ " "") (overlay-get overlay 'lockstep-title)))
               (lockstep--face '(shadow default) (substitute-command-keys "  \\[lockstep-cancel] cancels\n"))
               (lockstep--face '(diff-added default)
                               (lockstep--last-lines
                                (replace-regexp-in-string
                                 "^```.*" "" (lockstep--plain (overlay-get overlay 'lockstep-reply)))
                                lockstep--rewrite-lines)))))))

(defun lockstep--end-rewrite (server entry finished)
  "End the rewrite ENTRY of SERVER.  FINISHED is the data of its last event."
  (delete-overlay (cl-shiftf (cdr entry) nil))
  (cond ((plist-get finished :error)
         (lockstep--notice server "error" (concat "The rewrite failed: "
                                                  (map-nested-elt finished '(:error :message)))))
        ((equal (plist-get finished :reason) "cancelled") (lockstep--message "The rewrite was cancelled"))
        ((seq-empty-p (plist-get finished :files)) (lockstep--message "The rewrite changed nothing"))
        (t (lockstep--ask-for-marks server)
           (lockstep--message
            "%s" (substitute-command-keys
                  "Rewritten: \\[lockstep-keep-change] keeps, \\[lockstep-undo-change] undoes")))))

(defun lockstep--rewrite-follow-news (server id event)
  "Show EVENT, if the session ID of SERVER is that of a rewrite."
  (when (equal (plist-get event :type) "turn.finished")
    (setq lockstep--last-finished (cons id event)))
  (when-let* ((entry (assoc id (lockstep--server-rewrites server)))
              (overlay (cdr entry))
              (data (plist-get event :data)))
    (pcase (plist-get event :type)
      ((and "delta" (guard (equal (plist-get data :kind) "text")))
       (let ((reply (concat (overlay-get overlay 'lockstep-reply) (plist-get data :text))))
         (overlay-put overlay 'lockstep-reply (substring reply (max 0 (- (length reply) 2000)))))
       (lockstep--draw-rewrite overlay))
      ((and "notice" (guard (lockstep--true-p (plist-get data :retry))))
       (overlay-put overlay 'lockstep-reply nil))
      ("turn.finished" (lockstep--end-rewrite server entry data)))))

(defun lockstep--rewrite-follow-state (server)
  "Remove the rewrites of SERVER, which end with its process."
  (dolist (entry (cl-shiftf (lockstep--server-rewrites server) nil))
    (when (cdr entry) (delete-overlay (cdr entry)))))

(add-hook 'lockstep--news-functions #'lockstep--rewrite-follow-news)
(add-hook 'lockstep--state-functions #'lockstep--rewrite-follow-state)

(defun lockstep--rewrites-here (server)
  "Return the session ids of the rewrites that SERVER is making in this buffer."
  (cl-loop for (id . overlay) in (lockstep--server-rewrites server)
           when (and overlay (eq (overlay-buffer overlay) (current-buffer))) collect id))

;;;###autoload (autoload 'lockstep-rewrite "lockstep" nil t)
(defun lockstep-rewrite (start end instruction)
  "Have the model rewrite the text from START to END, following INSTRUCTION.
Interactively that is the region, or else this line.  You can go on
typing elsewhere, and the result is marked like any other change."
  (interactive
   (let ((start (copy-marker (if (use-region-p) (region-beginning) (line-beginning-position))))
         (end (copy-marker (if (use-region-p) (region-end) (line-beginning-position 2)))))
     (barf-if-buffer-read-only)
     (unless buffer-file-name (user-error "Only a buffer that visits a file can be rewritten"))
     (list start end (read-string (if (use-region-p) "Rewrite the region: " "Rewrite this line: ")
                                  nil 'lockstep-rewrite-history nil t))))
  (when (string-blank-p instruction) (user-error "Say how to rewrite it"))
  (deactivate-mark)
  (let* ((server (lockstep--ensure-running (lockstep--current-server)))
         (session (lockstep--server-session server))
         (document (progn (lockstep--sync server)
                          (gethash (current-buffer) (lockstep--server-documents server)))))
    (unless (and document (lockstep--document-uri document))
      (user-error "This buffer is not shared with the agent, so it cannot be rewritten"))
    (let ((overlay (make-overlay start end nil t)))
      (overlay-put overlay 'face 'lockstep-rewriting)
      (overlay-put overlay 'lockstep-title (lockstep--one-line instruction 50))
      (lockstep--draw-rewrite overlay)
      (lockstep--request
       server :session/rewrite
       (lockstep--present :uri (lockstep--document-uri document) :version (lockstep--document-version document)
                          :range (lockstep--range start end) :instruction (lockstep--unicode instruction)
                          :model (and session (lockstep--session-model session)))
       (lambda (result)
         (let ((id (plist-get result :sessionId)))
           (push (cons id overlay) (lockstep--server-rewrites server))
           (when (equal id (car lockstep--last-finished))
             (lockstep--rewrite-follow-news server id (cdr lockstep--last-finished)))))
       (lambda (why) (delete-overlay overlay) (lockstep--notice server "error" why))))))

(provide 'lockstep-rewrite)
;;; lockstep-rewrite.el ends here
