;;; lockstep-attachments.el --- What goes with a prompt  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Files and regions, the output of compilations and terminals, and
;; images.

;;; Code:

(require 'map)
(require 'lockstep-sync)

(cl-defstruct (lockstep--attachment (:constructor lockstep--make-attachment) (:copier nil))
  "Something that goes with a prompt."
  (item nil :documentation "The item for the prompt's `context'.")
  (start nil :documentation "With END, a marker that keeps a file's region through edits.")
  end)

(defconst lockstep--output-modes
  '(compilation-mode comint-mode term-mode eshell-mode vterm-mode eat-mode occur-mode
    xref--xref-buffer-mode flymake-diagnostics-buffer-mode flymake-project-diagnostics-mode)
  "The major modes of buffers that are attached like a file, though they have none.")

(defconst lockstep--longest-output 60000
  "How many characters at the end of a buffer without a file are attached.")

(defconst lockstep--largest-image (* 32 1024 1024)
  "The most bytes in an image that is attached.")

(defconst lockstep--clipboard-commands
  '(("wl-paste" "--no-newline" "--type" "image/png")
    ("xclip" "-selection" "clipboard" "-target" "image/png" "-out")
    ("pngpaste" "-"))
  "The commands that print the clipboard's image, for Emacs on a terminal.")

(defun lockstep--attachment-context (attachment)
  "Return ATTACHMENT, as it is now, as an item of a prompt's `context'."
  (append (lockstep--attachment-item attachment)
          (when-let* ((start (lockstep--attachment-start attachment))
                      (buffer (marker-buffer start)))
            (with-current-buffer buffer
              (list :range (lockstep--range start (lockstep--attachment-end attachment)))))))

(defun lockstep--item-attachment (item)
  "Return an attachment for ITEM of a prompt's `context'."
  (lockstep--make-attachment :item item))

(defun lockstep--attachment-name (attachment)
  "Return a short name for ATTACHMENT."
  (pcase-let (((map :name :uri :range) (lockstep--attachment-item attachment)))
    (concat "@" (lockstep--one-line (or name (file-name-nondirectory (or (lockstep--uri-name uri) uri "image"))))
            (and (or range (lockstep--attachment-start attachment)) " (region)"))))

;;;; Buffers

(defun lockstep--output-buffer-p (buffer)
  "Return non-nil if BUFFER has the output of a compilation, search or terminal."
  (with-current-buffer buffer (apply #'derived-mode-p lockstep--output-modes)))

(defun lockstep--attached-uri ()
  "Return the URI of the file of the current buffer, which may be indirect."
  (with-current-buffer (or (buffer-base-buffer) (current-buffer))
    (if lockstep--documents (lockstep--document-uri (car lockstep--documents)) (lockstep--buffer-uri))))

(defun lockstep--buffer-attachment (&optional start end)
  "Return the current buffer, or its text from START to END, as an attachment."
  (if (buffer-file-name (buffer-base-buffer))
      (lockstep--make-attachment :item (list :uri (lockstep--attached-uri))
                                 :start (and start (copy-marker start)) :end (and end (copy-marker end)))
    (let* ((start (or start (point-min)))
           (end (or end (point-max)))
           (from (max start (- end lockstep--longest-output))))
      (lockstep--item-attachment
       (list :name (lockstep--unicode (buffer-name))
             :text (lockstep--unicode (concat (and (> from start) "[The start is left out.]\n")
                                              (buffer-substring-no-properties from end))))))))

(defun lockstep--attachment-here ()
  "Return the active region, or the current file or output, as an attachment."
  (cond (lockstep--buffer-server nil)
        ((use-region-p) (prog1 (lockstep--buffer-attachment (region-beginning) (region-end))
                          (deactivate-mark)))
        ((or (buffer-file-name (buffer-base-buffer)) (lockstep--output-buffer-p (current-buffer)))
         (lockstep--buffer-attachment))))

;;;; Images

(defun lockstep--image-type (bytes)
  "Return the MIME type of the image that begins with BYTES, if a model can see it."
  (let ((case-fold-search nil))
    (cl-loop for (type . start) in '(("png" . "\\`.PNG\r\n") ("jpeg" . "\\`\xff\xd8\xff")
                                     ("gif" . "\\`GIF8[79]a") ("webp" . "\\`RIFF[^z-a]\\{4\\}WEBP"))
             when (string-match-p start bytes) return (concat "image/" type))))

(defun lockstep--file-bytes (file count)
  "Return the first COUNT bytes of FILE."
  (with-temp-buffer
    (set-buffer-multibyte nil)
    (insert-file-contents-literally file nil 0 count)
    (buffer-string)))

(defun lockstep--image-file-p (file)
  "Return non-nil if FILE is a local image."
  (and (not (file-remote-p file)) (file-regular-p file) (file-readable-p file)
       (lockstep--image-type (lockstep--file-bytes file 12))))

(defun lockstep--image-attachment (name bytes)
  "Return the image called NAME, which has BYTES, as an attachment."
  (when (length> bytes lockstep--largest-image)
    (user-error "An image may have at most 32 MiB; make it smaller"))
  (lockstep--item-attachment
   (list :name (lockstep--unicode name)
         :mimeType (or (lockstep--image-type bytes) (user-error "An image must be PNG, JPEG, GIF or WebP"))
         :data (base64-encode-string bytes t))))

(defun lockstep--file-attachment (file)
  "Return FILE as an attachment.  An image may be outside the project."
  (if (lockstep--image-file-p file)
      (lockstep--image-attachment (file-name-nondirectory file)
                                  (lockstep--file-bytes file (1+ lockstep--largest-image)))
    (lockstep--item-attachment (list :uri (lockstep--uri file)))))

(defun lockstep--clipboard-image ()
  "Return the bytes of the image on the clipboard."
  (or (and (display-graphic-p) (ignore-errors (gui-get-selection 'CLIPBOARD 'image/png)))
      (with-temp-buffer
        (set-buffer-multibyte nil)
        ;; Not in the project, where a relative entry of `exec-path' could find a program.
        (let ((default-directory "/") (coding-system-for-read 'binary))
          (cl-loop for (program . arguments) in lockstep--clipboard-commands
                   do (erase-buffer)
                   when (and (executable-find program)
                             (eql 0 (apply #'call-process program nil '(t nil) nil arguments))
                             (lockstep--image-type (buffer-string)))
                   return (buffer-string))))
      (user-error "The clipboard has no image; on a terminal, reading it takes wl-paste, xclip or pngpaste")))

(provide 'lockstep-attachments)
;;; lockstep-attachments.el ends here
