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

(defvar-local lockstep--queue nil
  "The prompts to send when the turn ends, each as (TEXT . ATTACHMENTS).")

(defvar-local lockstep--unsent nil
  "The unsent prompts of other sessions, as (ID TEXT . ATTACHMENTS).")

(defvar-local lockstep--input-session nil
  "The id of the session that this buffer's prompt is for, or nil for a new one.")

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

(defun lockstep--prompt-params (text attachments)
  "Return the params of a prompt with TEXT and ATTACHMENTS."
  (list :text (lockstep--unicode text)
        :context (vconcat (mapcar (lambda (attachment)
                                    (lockstep--present
                                     :uri (lockstep--uri (lockstep--attachment-file attachment))
                                     :range (lockstep--attachment-range attachment)))
                                  attachments))))

(defun lockstep--send-prompt (server text attachments)
  "Send TEXT with ATTACHMENTS to the session of SERVER, or steer its turn."
  (when (string-blank-p text)
    (user-error "The prompt is empty"))
  (add-to-history 'lockstep-prompt-history text)
  (let ((window (lockstep--show-chat server)))
    (when window
      (set-window-point window (with-current-buffer (window-buffer window) (point-max)))))
  (lockstep--explaining server
    (apply #'lockstep--session-call (lockstep--ensure-session server) :session/prompt
           (lockstep--prompt-params text attachments))))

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
    (define-key map (kbd "C-c C-n") 'lockstep-input-queue)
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

(defun lockstep--session-id-of (server)
  "Return the id of the current session of SERVER, if it has one."
  (when-let* ((session (lockstep--server-session server)))
    (lockstep--session-id session)))

(defun lockstep--input-line ()
  "Return the mode line of the current input buffer."
  (let ((session (lockstep--server-session lockstep--buffer-server)))
    (apply #'lockstep--join-labels
           (substitute-command-keys
            (if (and session (lockstep--session-turn session))
                "\\[lockstep-input-send] steer, \\[lockstep-input-queue] queue, \\[lockstep-cancel] cancel"
              "\\[lockstep-input-send] send"))
           (and lockstep--queue (format "%d queued" (length lockstep--queue)))
           (mapcar #'lockstep--attachment-name lockstep--attachments))))

(define-derived-mode lockstep-input-mode text-mode "Lockstep prompt"
  "Major mode for writing a prompt to Lockstep.

\\{lockstep-input-mode-map}"
  :interactive nil
  (setq-local lockstep--input-session (lockstep--session-id-of lockstep--buffer-server)
              word-wrap t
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

(defun lockstep--input-text ()
  "Return the prompt in the current buffer."
  (save-restriction (widen) (substring-no-properties (buffer-string))))

(defun lockstep--take-input ()
  "Empty the current input buffer, and return its (TEXT . ATTACHMENTS)."
  (prog1 (cons (lockstep--input-text) lockstep--attachments)
    (erase-buffer)
    (setq lockstep--attachments nil
          lockstep--history-index -1)))

(defun lockstep--hand-back (unsent)
  "Put each (TEXT . ATTACHMENTS) of UNSENT before the prompt in this buffer."
  (pcase-dolist (`(,text . ,attachments) (reverse unsent))
    (save-excursion
      (goto-char (point-min))
      (insert text (if (eobp) "" "\n")))
    (mapc #'lockstep--attach attachments)))

(defun lockstep-input-send ()
  "Send this buffer as a prompt.  If that fails, the text stays here."
  (interactive nil lockstep-input-mode)
  (lockstep--send-prompt lockstep--buffer-server (lockstep--input-text) lockstep--attachments)
  (lockstep--take-input))

(defun lockstep-input-queue ()
  "Send this buffer as a prompt once the turn has ended.
If the turn is cancelled or fails, the text comes back here."
  (interactive nil lockstep-input-mode)
  (let ((session (lockstep--server-session lockstep--buffer-server)))
    (if (and session (lockstep--session-turn session) (not (string-blank-p (lockstep--input-text))))
        (progn (add-to-history 'lockstep-prompt-history (lockstep--input-text))
               (cl-callf append lockstep--queue (list (lockstep--take-input))))
      (lockstep-input-send))))

(defun lockstep--send-queued (session)
  "Send the first prompt in this buffer's queue to SESSION, without waiting."
  (let ((prompt (pop lockstep--queue))
        (buffer (current-buffer)))
    (lockstep--request lockstep--buffer-server :session/prompt
                       (apply #'lockstep--session-params session
                              (lockstep--prompt-params (car prompt) (cdr prompt)))
                       nil (lambda (why)
                             (lockstep--notice (lockstep--session-server session) "error" why)
                             (when (buffer-live-p buffer)
                               (with-current-buffer buffer
                                 (lockstep--hand-back (cons prompt (cl-shiftf lockstep--queue nil)))))))))

(defun lockstep--input-follow-event (session event)
  "Send or hand back what is queued, if EVENT ends the turn of SESSION."
  (when-let* (((member (plist-get event :type) '("loaded" "turn.finished" "interrupted")))
              (buffer (lockstep--find-buffer (lockstep--session-server session) 'lockstep-input-mode)))
    (with-current-buffer buffer
      (setq lockstep--input-session (lockstep--session-id session))
      (if (and lockstep--queue (equal (plist-get (plist-get event :data) :reason) "completed"))
          (lockstep--send-queued session)
        (lockstep--hand-back (cl-shiftf lockstep--queue nil))))))

(defun lockstep--input-follow-switch (server)
  "Put away the unsent prompt of SERVER, and show that of its new session."
  (when-let* ((buffer (lockstep--find-buffer server 'lockstep-input-mode)))
    (with-current-buffer buffer
      (lockstep--hand-back (cl-shiftf lockstep--queue nil))
      (setf (alist-get lockstep--input-session lockstep--unsent nil nil #'equal) (lockstep--take-input)
            lockstep--input-session (lockstep--session-id-of server))
      (when-let* ((unsent (assoc lockstep--input-session lockstep--unsent)))
        (lockstep--hand-back (list (cdr unsent)))
        (goto-char (point-max))))))

(add-hook 'lockstep--event-functions #'lockstep--input-follow-event)
(add-hook 'lockstep--switch-functions #'lockstep--input-follow-switch)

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
