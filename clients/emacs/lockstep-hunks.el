;;; lockstep-hunks.el --- Find the agent's hunks in a buffer  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The server gives hunks in the text that the agent left.  The user may
;; have changed the buffer since, so the two are compared line by line.

;;; Code:

(require 'cl-lib)
(require 'seq)

(cl-defstruct (lockstep--run (:constructor lockstep--make-run) (:copier nil))
  "Neighbouring changed lines, from FIRST up to END.  A hunk has one or more."
  hunk-id first end removed)

(defun lockstep--split-lines (text)
  "Return the lines of TEXT as a vector."
  (vconcat (split-string (if (string-prefix-p "\ufeff" text) (substring text 1) text) "\r?\n")))

(defun lockstep--hunk-runs (hunk)
  "Return each run of HUNK, in the text that the agent left."
  (let* ((diff (plist-get hunk :diff))
         (line (and (string-match "\\`@@ [^ ]+ \\+\\([0-9]+\\)" diff)
                    (max 0 (1- (string-to-number (match-string 1 diff))))))
         run runs)
    (seq-doseq (text (and line (lockstep--split-lines diff)))
      (when (and (not run) (memq (string-to-char text) '(?+ ?-)))
        (push (setq run (lockstep--make-run :hunk-id (plist-get hunk :id) :first line :end line)) runs))
      (pcase (string-to-char text)
        (?\s (setq run nil line (1+ line)))
        (?+ (setf (lockstep--run-end run) (cl-incf line)))
        (?- (push (substring text 1) (lockstep--run-removed run)))))
    (dolist (run runs) (cl-callf nreverse (lockstep--run-removed run)))
    (nreverse runs)))

(defun lockstep--follow-lines (before now)
  "Return a vector with the place in NOW of each line of BEFORE, or nil.
Return nil if that takes too long."
  ;; Emacs can compare only characters, so one stands for each distinct line.
  (let* ((codes (make-hash-table :test #'equal))
         (encode (lambda (line)
                   (or (gethash line codes) (puthash line (+ 256 (hash-table-count codes)) codes))))
         (places (make-vector (length before) nil)))
    (with-temp-buffer
      (insert (concat (mapcar encode now)))
      (let ((source (current-buffer)))
        (with-temp-buffer
          (insert (concat (mapcar encode before)))
          (dotimes (line (length before)) (put-text-property (+ line 1) (+ line 2) 'line line))
          (when (with-no-warnings (replace-buffer-contents source 0.1))
            (dotimes (place (length now))
              (when-let* ((line (get-text-property (1+ place) 'line))) (aset places line place)))
            places))))))

(defun lockstep--locate-hunks (hunks left now)
  "Return each run of HUNKS, which are in the lines LEFT, as it is in NOW.
Leave out those that the user has deleted or put back as they were."
  (when-let* ((places (lockstep--follow-lines left now))
              (place (lambda (line) (and (< -1 line (length places)) (aref places line)))))
    (seq-filter
     (lambda (run)
       (pcase-let* (((cl-struct lockstep--run first end removed) run)
                    (top (1+ (or (cl-loop for line downfrom (1- first) to 0 thereis (funcall place line)) -1)))
                    (bottom (or (cl-loop for line from end below (length left) thereis (funcall place line))
                                (length now))))
         (setf (lockstep--run-first run) (if (= first end) bottom (or (funcall place first) top))
               (lockstep--run-end run) (if (= first end) bottom
                                         (1+ (or (funcall place (1- end)) (1- bottom)))))
         (and (not (equal (append (seq-subseq now top bottom) nil) removed))
              (or (= first end) (< (lockstep--run-first run) (lockstep--run-end run))))))
     (seq-mapcat #'lockstep--hunk-runs hunks))))

(provide 'lockstep-hunks)
;;; lockstep-hunks.el ends here
