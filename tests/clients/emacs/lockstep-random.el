;;; lockstep-random.el --- Random changes from both sides  -*- lexical-binding: t; -*-

;;; Commentary:

;; Changes a buffer in every way that Emacs offers, has the real server
;; patch it in between, and checks after each step that the two agree.

;;; Code:

(require 'lockstep)

(declare-function lockstep-driver-digest "lockstep-driver")

(defun lockstep-random-text ()
  "Return a short text with characters of every width."
  (mapconcat (lambda (_) (seq-random-elt ["a" "B" "word " "\n" "\n" "\t" "é" "ß" "e\u0301" "中" "😀" "👩‍👧"]))
             (make-list (random 8) nil) ""))

(defun lockstep-random-point ()
  "Return some point of the current buffer."
  (+ (point-min) (random (1+ (- (point-max) (point-min))))))

(defun lockstep-random-change ()
  "Change the current buffer in some way."
  (let* ((start (lockstep-random-point))
         (end (min (point-max) (+ start (random 12))))
         (text (lockstep-random-text)))
    (goto-char start)
    (pcase (random 12)
      (0 (delete-region start end))
      (1 (upcase-region start end))
      (2 (subst-char-in-region start end ?a ?z))
      (3 (let ((inhibit-modification-hooks t)) (delete-region start end) (insert text)))
      (4 (save-restriction (narrow-to-region start end) (lockstep-random-change) (lockstep--sync-all)))
      (5 (let ((twin (make-indirect-buffer (current-buffer) " twin")))
           (with-current-buffer twin (goto-char start) (insert text))
           (kill-buffer twin)))
      (6 (when (< (point-min) start end) (transpose-regions (point-min) start start end)))
      (7 (combine-after-change-calls (insert text) (goto-char (lockstep-random-point)) (insert text)))
      (8 (put-text-property start end 'face 'bold))
      (9 (if (derived-mode-p 'text-mode) (fundamental-mode) (text-mode)))
      (_ (insert text)))))

(defun lockstep-random-check (what)
  "Signal an error about WHAT unless the server has the bytes of this buffer."
  (unless (equal (plist-get (lockstep-driver-digest) :digest)
                 (secure-hash 'sha256 (encode-coding-string (buffer-string) buffer-file-coding-system)))
    (error "The server differs after %s from %S" what (buffer-string))))

(defun lockstep-random-patch ()
  "Have the server patch this buffer, and check that one undo reverses it."
  (let* ((before (buffer-substring-no-properties (point-min) (point-max)))
         (after (with-temp-buffer
                  (insert before "x\n")
                  (dotimes (_ (1+ (random 4)))
                    (goto-char (lockstep-random-point))
                    (delete-region (point) (min (point-max) (+ (point) (random 6))))
                    (insert (lockstep-random-text)))
                  (goto-char (point-max))
                  (insert "y\n")
                  (buffer-string)))
         (content (if (eql (coding-system-eol-type buffer-file-coding-system) 1)
                      (string-replace "\n" "\r\n" after)
                    after))
         (result (lockstep--session-call
                  (lockstep--ensure-session (lockstep--current-server)) :tool/call
                  :name "apply_patch"
                  :arguments `(:files [(:path ,buffer-file-name :content ,content
                                        :digest ,(plist-get (lockstep-driver-digest) :digest))]))))
    (unless (equal (buffer-string) after)
      (error "A patch of %S to %S gave %S: %S" before after (buffer-string) result))
    (lockstep-random-check "a patch")
    (when (zerop (random 2))
      (let ((last-command nil) (inhibit-message t)) (undo))
      (unless (equal (buffer-string) before)
        (error "One undo gave %S, not %S" (buffer-string) before)))))

(defun lockstep-random-run (seed rounds)
  "Make ROUNDS of random edits to the current buffer, from SEED.
Return how many patches were among them."
  (random seed)
  (let ((patches 0))
    (dotimes (round rounds)
      (dotimes (_ (1+ (random 4))) (lockstep-random-change))
      (lockstep-random-check (format "round %d" round))
      (when (zerop (random 5))
        (lockstep-random-patch)
        (cl-incf patches)))
    patches))

(provide 'lockstep-random)
;;; lockstep-random.el ends here
