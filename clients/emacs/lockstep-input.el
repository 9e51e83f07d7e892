;;; lockstep-input.el --- Write and send prompts  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Prompts come from a buffer beneath the chat, or from the minibuffer.

;;; Code:

(require 'lockstep-chat)

(defcustom lockstep-input-display-action
  '(display-buffer-in-side-window (side . right) (slot . 1) (window-height . 6))
  "How `display-buffer' shows the buffer in which prompts are written."
  :type 'sexp :risky t :group 'lockstep)

(defvar lockstep-prompt-history nil
  "The prompts that were sent, newest first.")

(cl-defstruct (lockstep--attachment (:constructor lockstep--make-attachment) (:copier nil))
  "A file that goes with a prompt.  Markers keep a region of it through edits."
  file start end)

(defvar-local lockstep--attachments nil
  "What goes with the prompt in this buffer.")

(defvar-local lockstep--history-index -1
  "Which prompt of the history this buffer shows; -1 for the draft.")

(defvar-local lockstep--draft ""
  "What this buffer held before it showed the history.")

;;;; Attachments

(defun lockstep--attachment-here ()
  "Return the current file, or its active region, as an attachment."
  (when-let* ((file (buffer-file-name (buffer-base-buffer))))
    (prog1 (if (use-region-p)
               (lockstep--make-attachment :file file :start (copy-marker (region-beginning))
                                          :end (copy-marker (region-end)))
             (lockstep--make-attachment :file file))
      (deactivate-mark))))

(defun lockstep--attachment-range (attachment)
  "Return the range of ATTACHMENT as it is now, or nil for the whole file."
  (when-let* ((start (lockstep--attachment-start attachment))
              (buffer (marker-buffer start)))
    (with-current-buffer buffer
      (lockstep--range start (lockstep--attachment-end attachment)))))

(defun lockstep--attachment-name (attachment)
  "Return a short name for ATTACHMENT."
  (concat "@" (lockstep--one-line (file-name-nondirectory (lockstep--attachment-file attachment)))
          (and (lockstep--attachment-start attachment) " (region)")))

;;;; Sending

(defun lockstep--explain-failure (server text)
  "Show TEXT, why SERVER cannot work, in its chat, along with what may help."
  (lockstep--with-chat server
    (apply #'lockstep--chat-say "error" (concat text "\n")
           (if (lockstep--ready-p server)
               '(("Choose a model" . lockstep-choose-model) ("Edit settings" . lockstep-edit-settings)
                 ("Restart" . lockstep-restart))
             `(("Set the program" . ,(lambda () (interactive) (customize-option 'lockstep-program)))
               ("Try again" . lockstep-restart))))))

(defmacro lockstep--explaining (server &rest body)
  "Run BODY, and keep any `user-error' on view in the chat of SERVER."
  (declare (indent 1) (debug t))
  `(condition-case problem (progn ,@body)
     (user-error (lockstep--explain-failure ,server (cadr problem))
                     (signal (car problem) (cdr problem)))))

(defun lockstep--send-prompt (server text attachments)
  "Send TEXT with ATTACHMENTS to the session of SERVER, or steer its turn."
  (when (string-blank-p text)
    (user-error "The prompt is empty"))
  (add-to-history 'lockstep-prompt-history text)
  (let ((window (lockstep--show-chat server)))
    (when window
      (set-window-point window (with-current-buffer (window-buffer window) (point-max)))))
  (lockstep--explaining server
    (lockstep--session-call
     (lockstep--ensure-session server) :session/prompt
     :text (lockstep--unicode text)
     :context (vconcat (mapcar (lambda (attachment)
                                 (lockstep--present
                                  :uri (lockstep--uri (lockstep--attachment-file attachment))
                                  :range (lockstep--attachment-range attachment)))
                               attachments)))))

(defun lockstep--templates (server)
  "Return the prompt templates of SERVER as (\"/NAME\" . DESCRIPTION)."
  (mapcar (lambda (template)
            (cons (concat "/" (lockstep--one-line (plist-get template :name)))
                  (lockstep--one-line (plist-get template :description))))
          (plist-get (ignore-error user-error (lockstep--call server :prompt/list)) :prompts)))

(defun lockstep--complete-template ()
  "Complete the name of a template at the start of a prompt."
  (let ((start (if (minibufferp) (minibuffer-prompt-end) (point-min))))
    (when (string-match-p "\\`/[^ \n]*\\'" (buffer-substring start (point)))
      (let ((templates (lockstep--templates (lockstep--current-server))))
        (list start (point) templates
              :annotation-function (lambda (name) (concat " " (cdr (assoc name templates)))))))))

;;;###autoload (autoload 'lockstep-prompt "lockstep" nil t)
(defun lockstep-prompt (text &optional attachment)
  "Send the prompt TEXT, with ATTACHMENT.  During a turn, it steers that turn.
Interactively, attach the active region or else the current file; with a
prefix argument, attach nothing."
  (interactive
   (let ((attachment (unless current-prefix-arg (lockstep--attachment-here)))
         (server (lockstep--current-server))
         (map (make-sparse-keymap)))
     (set-keymap-parent map minibuffer-local-map)
     (define-key map (kbd "TAB") #'completion-at-point)
     (minibuffer-with-setup-hook
         (lambda () (setq-local completion-at-point-functions '(lockstep--complete-template)))
       (list (let ((default-directory (lockstep--server-root server)))
               (read-from-minibuffer
                (format "Lockstep%s: " (if attachment (concat " " (lockstep--attachment-name attachment)) ""))
                nil map nil 'lockstep-prompt-history nil t))
             attachment))))
  (lockstep--send-prompt (lockstep--current-server) text (and attachment (list attachment))))

;;;; The input buffer

(defvar lockstep-input-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "C-c C-c") 'lockstep-input-send)
    (define-key map (kbd "C-c C-k") 'lockstep-cancel)
    (define-key map (kbd "C-c C-a") 'lockstep-answer)
    (define-key map (kbd "C-c C-r") 'lockstep-review)
    (define-key map (kbd "C-c C-q") 'lockstep-hide)
    (define-key map (kbd "C-c C-f") 'lockstep-input-attach)
    (define-key map (kbd "C-c C-d") 'lockstep-input-detach)
    (define-key map (kbd "M-p") 'lockstep-input-previous)
    (define-key map (kbd "M-n") 'lockstep-input-next)
    (define-key map (kbd "TAB") 'completion-at-point)
    map)
  "The keymap of `lockstep-input-mode'.")

(defun lockstep--input-line ()
  "Return the mode line of the current input buffer."
  (let ((session (lockstep--server-session lockstep--buffer-server)))
    (apply #'lockstep--join-labels
           (substitute-command-keys
            (if (and session (lockstep--session-turn session))
                "\\[lockstep-input-send] steer, \\[lockstep-cancel] cancel"
              "\\[lockstep-input-send] send"))
           (mapcar #'lockstep--attachment-name lockstep--attachments))))

(define-derived-mode lockstep-input-mode text-mode "Lockstep prompt"
  "Major mode for writing a prompt to Lockstep.

\\{lockstep-input-mode-map}"
  :interactive nil
  (setq-local word-wrap t
              truncate-partial-width-windows nil
              completion-at-point-functions '(lockstep--complete-template)
              mode-line-format '(" " (:eval (lockstep--input-line)))))

(defun lockstep--show-input (server attachment)
  "Select the input buffer of SERVER, and add ATTACHMENT to its prompt."
  (pop-to-buffer (lockstep--buffer server "prompt" #'lockstep-input-mode)
                 (default-value 'lockstep-input-display-action))
  (when attachment
    ;; What an abandoned prompt had attached should not pile up.
    (when (zerop (buffer-size)) (setq lockstep--attachments nil))
    (lockstep--attach attachment)))

(defun lockstep--attach (attachment)
  "Add ATTACHMENT to the prompt in the current buffer."
  (unless (member attachment lockstep--attachments)
    (cl-callf append lockstep--attachments (list attachment)))
  (force-mode-line-update))

(defun lockstep-input-send ()
  "Send this buffer as a prompt.  If that fails, the text stays here."
  (interactive nil lockstep-input-mode)
  (lockstep--send-prompt lockstep--buffer-server
                         (save-restriction (widen) (substring-no-properties (buffer-string)))
                         lockstep--attachments)
  (erase-buffer)
  (setq lockstep--attachments nil
        lockstep--history-index -1))

(defun lockstep-input-attach (file)
  "Attach FILE to this prompt."
  (interactive "fAttach file: " lockstep-input-mode)
  (lockstep--attach (lockstep--make-attachment :file (expand-file-name file))))

(defun lockstep-input-detach ()
  "Take all attachments off this prompt."
  (interactive nil lockstep-input-mode)
  (setq lockstep--attachments nil)
  (force-mode-line-update))

(defun lockstep-input-previous (count)
  "Show the prompt that was sent COUNT before this one."
  (interactive "p" lockstep-input-mode)
  (let ((index (+ lockstep--history-index count)))
    (unless (<= -1 index (1- (length lockstep-prompt-history)))
      (user-error "No more prompts"))
    (when (= lockstep--history-index -1)
      (setq lockstep--draft (buffer-string)))
    (erase-buffer)
    (insert (if (= index -1) lockstep--draft (nth index lockstep-prompt-history)))
    (setq lockstep--history-index index)))

(defun lockstep-input-next (count)
  "Show the prompt that was sent COUNT after this one, and at last the draft."
  (interactive "p" lockstep-input-mode)
  (lockstep-input-previous (- count)))

(provide 'lockstep-input)
;;; lockstep-input.el ends here
