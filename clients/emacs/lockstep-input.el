;;; lockstep-input.el --- Write and send prompts  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Prompts come from a buffer beneath the chat, or from the minibuffer.

;;; Code:

(require 'dnd)
(require 'lockstep-chat)
(require 'lockstep-complete)
(require 'lockstep-unsent)

(defcustom lockstep-input-display-action
  '(display-buffer-in-side-window (side . right) (slot . 1) (window-height . 6))
  "How `display-buffer' shows the buffer in which prompts are written."
  :type 'sexp :risky t :group 'lockstep)

(defvar-local lockstep--attachments nil
  "What goes with the prompt in this buffer.")

(defvar-local lockstep--history-index -1
  "Which prompt of the history this buffer shows; -1 for the unsent one.")

(defvar-local lockstep--before-history ""
  "What this buffer held before it showed the history, while it does.")

(defvar-local lockstep--unsent nil
  "The unsent prompt that this buffer shows.")

(defvar lockstep--unsent-timer nil
  "The timer that saves what is being written.")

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
  (list :text (lockstep--unicode text) :mentions t
        :context (vconcat (mapcar #'lockstep--attachment-context attachments))))

(defun lockstep--send-prompt (server text attachments)
  "Send TEXT with ATTACHMENTS to the session of SERVER, or steer its turn."
  (when (string-blank-p text)
    (user-error "The prompt is empty"))
  (lockstep--remember-prompt text)
  (let ((window (lockstep--show-chat server)))
    (when window
      (set-window-point window (with-current-buffer (window-buffer window) (point-max)))))
  (lockstep--explaining server
    (apply #'lockstep--session-call (lockstep--ensure-session server) :session/prompt
           (lockstep--prompt-params text attachments))))

(defun lockstep--read-prompt (label)
  "Read a prompt in the minibuffer after LABEL, and return (TEXT ATTACHMENT)."
  (let ((attachment (unless current-prefix-arg (lockstep--attachment-here)))
        (server (lockstep--current-server))
        (map (make-sparse-keymap)))
    (lockstep--load-history)
    (set-keymap-parent map minibuffer-local-map)
    (define-key map (kbd "TAB") #'completion-at-point)
    (minibuffer-with-setup-hook
        (lambda () (setq-local completion-at-point-functions lockstep--completion-functions))
      (list (let ((default-directory (lockstep--server-root server)))
              (read-from-minibuffer
               (format "%s%s: " label (if attachment (concat " " (lockstep--attachment-name attachment)) ""))
               nil map nil 'lockstep-prompt-history nil t))
            attachment))))

;;;###autoload (autoload 'lockstep-prompt "lockstep" nil t)
(defun lockstep-prompt (text &optional attachment)
  "Send the prompt TEXT, with ATTACHMENT.  During a turn, it steers that turn.
Interactively, attach the active region, or else the current file or
output; with a prefix argument, attach nothing."
  (interactive (lockstep--read-prompt "Lockstep"))
  (lockstep--send-prompt (lockstep--current-server) text (and attachment (list attachment))))

;;;; The input buffer

(defvar lockstep-input-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "C-c C-c") 'lockstep-input-send)
    (define-key map (kbd "C-c C-n") 'lockstep-input-queue)
    (define-key map (kbd "C-c M-d") 'lockstep-input-draft)
    (define-key map (kbd "C-c C-k") 'lockstep-cancel)
    (define-key map (kbd "C-c C-a") 'lockstep-answer)
    (define-key map (kbd "C-c C-r") 'lockstep-review)
    (define-key map (kbd "C-c C-q") 'lockstep-hide)
    (define-key map (kbd "C-c C-f") 'lockstep-input-attach)
    (define-key map (kbd "C-c C-b") 'lockstep-input-attach-buffer)
    (define-key map (kbd "C-c C-y") 'lockstep-input-yank-image)
    (define-key map [xterm-paste] 'lockstep-input-paste)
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
                "\\[lockstep-input-send] steer, \\[lockstep-input-queue] queue, \\[lockstep-cancel] cancel"
              "\\[lockstep-input-send] send"))
           (when-let* ((queue (lockstep--unsent-queue lockstep--unsent)))
             (format "%d queued" (length queue)))
           (mapcar #'lockstep--attachment-name lockstep--attachments))))

(define-derived-mode lockstep-input-mode text-mode "Lockstep prompt"
  "Major mode for writing a prompt to Lockstep.

\\{lockstep-input-mode-map}"
  :interactive nil
  (setq-local word-wrap t
              truncate-partial-width-windows nil
              completion-at-point-functions lockstep--completion-functions
              dnd-protocol-alist (cons '("\\`file:" . lockstep--input-drop) dnd-protocol-alist)
              mode-line-format '(" " (:eval (lockstep--input-line))))
  (when (fboundp 'yank-media-handler)
    (yank-media-handler "\\`image/\\(?:png\\|jpeg\\|gif\\|webp\\)\\'"
                        (lambda (_type bytes) (lockstep--attach (lockstep--image-attachment "image" bytes)))))
  (lockstep--show-unsent)
  (add-hook 'after-change-functions #'lockstep--save-input-soon nil t)
  (add-hook 'kill-buffer-hook #'lockstep--save-input nil t)
  (add-hook 'kill-emacs-hook #'lockstep--save-inputs))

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
  (lockstep--save-input-soon)
  (force-mode-line-update))

(defun lockstep--input-text ()
  "Return the prompt in the current buffer."
  (save-restriction (widen) (substring-no-properties (buffer-string))))

(defun lockstep--leave-history ()
  "Put back what this buffer held before it showed the history."
  (goto-char (point-max))
  (insert (cl-shiftf lockstep--before-history ""))
  (setq lockstep--history-index -1))

(defun lockstep--take-input ()
  "Take the (TEXT . ATTACHMENTS) out of the current input buffer, and return it."
  (prog1 (cons (lockstep--input-text) (cl-shiftf lockstep--attachments nil))
    (erase-buffer)
    (lockstep--leave-history)))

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
  (lockstep--send-input #'lockstep--send-prompt))

(defun lockstep--send-input (send)
  "Call SEND with this buffer's server, text and attachments, and then empty it."
  (widen)
  ;; Queued prompts may be handed back, before this text, while the server is awaited.
  (let ((start (copy-marker (point-min) t))
        (attachments lockstep--attachments))
    (funcall send lockstep--buffer-server (lockstep--input-text) attachments)
    (delete-region start (point-max))
    (cl-callf seq-difference lockstep--attachments attachments #'eq))
  (lockstep--leave-history)
  (lockstep--save-input))

;;;; Each session's unsent prompt

(defun lockstep--save-input ()
  "Save the prompt in the current buffer as the unsent one of its session."
  (let* ((text (lockstep--input-text))
         (recalled (and (>= lockstep--history-index 0) (member text lockstep-prompt-history)
                        (not (string-empty-p lockstep--before-history)))))
    (setf (lockstep--unsent-prompt lockstep--unsent)
          (lockstep--join-prompts (list (list lockstep--before-history)
                                        (cons (if recalled "" text) lockstep--attachments)))))
  (lockstep--save-unsent lockstep--unsent))

(defun lockstep--save-inputs ()
  "Save the prompt that is being written in each project."
  (dolist (server lockstep--servers)
    (when-let* ((buffer (lockstep--find-buffer server 'lockstep-input-mode)))
      (with-current-buffer buffer (lockstep--save-input)))))

(defun lockstep--save-input-soon (&rest _)
  "Save each unsent prompt shortly, so that a crash loses little."
  (unless (memq lockstep--unsent-timer timer-list)
    (setq lockstep--unsent-timer (run-at-time 2 nil #'lockstep--save-inputs))))

(defun lockstep--show-unsent ()
  "Fill the current input buffer with the unsent prompt of the current session."
  (setq lockstep--before-history "")
  (lockstep--take-input)
  (setq lockstep--unsent (lockstep--unsent-of lockstep--buffer-server
                                            (lockstep--session-id-of lockstep--buffer-server)))
  (lockstep--hand-back (list (lockstep--unsent-prompt lockstep--unsent)))
  (goto-char (point-max))
  (setq buffer-undo-list nil))

(defun lockstep--input-follow-switch (server)
  "Put away the unsent prompt of SERVER, and show that of its new session."
  (when-let* ((buffer (lockstep--find-buffer server 'lockstep-input-mode)))
    (with-current-buffer buffer
      (lockstep--save-input)
      (lockstep--show-unsent))))

(defun lockstep--input-follow-event (session event)
  "Give SESSION the prompt that was written before it began, on its first EVENT."
  (when-let* (((equal (plist-get event :type) "loaded"))
              (server (lockstep--session-server session))
              (buffer (lockstep--find-buffer server 'lockstep-input-mode)))
    (with-current-buffer buffer
      (unless (lockstep--unsent-id lockstep--unsent)
        (setf (lockstep--unsent-prompt lockstep--unsent) (list ""))
        (lockstep--save-unsent lockstep--unsent)
        (setq lockstep--unsent (lockstep--unsent-of server (lockstep--session-id session)))
        (lockstep--save-input)))))

(add-hook 'lockstep--event-functions #'lockstep--input-follow-event)
(add-hook 'lockstep--switch-functions #'lockstep--input-follow-switch)

;;;; The queue

(defun lockstep-input-queue ()
  "Send this buffer as a prompt once the turn has ended.
If the turn is cancelled or fails, the text comes back here."
  (interactive nil lockstep-input-mode)
  (let ((session (lockstep--server-session lockstep--buffer-server)))
    (if (and session (lockstep--session-turn session) (not (string-blank-p (lockstep--input-text))))
        (progn (lockstep--remember-prompt (lockstep--input-text))
               (cl-callf append (lockstep--unsent-queue lockstep--unsent) (list (lockstep--take-input)))
               (lockstep--save-input))
      (lockstep-input-send))))

(defun lockstep--give-up-queue (unsent)
  "Put what is queued in UNSENT back before its unsent prompt."
  (let ((queue (cl-shiftf (lockstep--unsent-queue unsent) nil))
        (buffer (lockstep--find-buffer (lockstep--unsent-server unsent) 'lockstep-input-mode)))
    (if (and buffer (eq unsent (buffer-local-value 'lockstep--unsent buffer)))
        (with-current-buffer buffer
          (lockstep--hand-back queue)
          (lockstep--save-input))
      (cl-callf (lambda (prompt) (lockstep--join-prompts (append queue (list prompt))))
          (lockstep--unsent-prompt unsent))
      (lockstep--save-unsent unsent))))

(defun lockstep--send-queued (unsent)
  "Send the first prompt in the queue of UNSENT, without waiting."
  (let ((prompt (pop (lockstep--unsent-queue unsent)))
        (server (lockstep--unsent-server unsent)))
    (lockstep--request server :session/prompt
                       `(:sessionId ,(lockstep--unsent-id unsent)
                         ,@(lockstep--prompt-params (car prompt) (cdr prompt)))
                       (lambda (_) (lockstep--save-unsent unsent))
                       (lambda (why)
                         (lockstep--notice server "error" why)
                         (push prompt (lockstep--unsent-queue unsent))
                         (lockstep--give-up-queue unsent)))))

(defun lockstep--queue-follow-news (server id event)
  "Send or hand back what is queued, if EVENT ends a turn in session ID of SERVER."
  (when-let* (((equal (plist-get event :type) "turn.finished"))
              (unsent (gethash id (lockstep--server-unsent server)))
              ((lockstep--unsent-queue unsent)))
    (if (equal (map-nested-elt event '(:data :reason)) "completed")
        (lockstep--send-queued unsent)
      (lockstep--give-up-queue unsent))))

(defun lockstep--queue-follow-state (server)
  "Hand back all that is queued for SERVER, since no turn outlives its process."
  (mapc #'lockstep--give-up-queue
        (seq-filter #'lockstep--unsent-queue (hash-table-values (lockstep--server-unsent server)))))

(add-hook 'lockstep--news-functions #'lockstep--queue-follow-news)
(add-hook 'lockstep--state-functions #'lockstep--queue-follow-state)

;;;; Attaching and recalling

(defun lockstep-input-attach (file)
  "Attach FILE, which may be an image, to this prompt."
  (interactive "fAttach file: " lockstep-input-mode)
  (lockstep--attach (lockstep--file-attachment (expand-file-name file))))

(defun lockstep-input-attach-buffer (buffer)
  "Attach BUFFER to this prompt: by default, the latest compilation or terminal."
  (interactive (list (read-buffer "Attach buffer: " (seq-find #'lockstep--output-buffer-p (buffer-list)) t))
               lockstep-input-mode)
  (lockstep--attach (with-current-buffer buffer (lockstep--buffer-attachment))))

(defun lockstep-input-yank-image ()
  "Attach the image on the clipboard to this prompt."
  (interactive nil lockstep-input-mode)
  (lockstep--attach (lockstep--image-attachment "image" (lockstep--clipboard-image))))

(defun lockstep--input-drop (uri _action)
  "Attach the file at URI, which was dropped on this buffer."
  (lockstep-input-attach (or (dnd-get-local-file-name (or (dnd-get-local-file-uri uri) uri) t)
                             (user-error "%s is not a file on this machine" uri)))
  'private)

(declare-function xterm-paste "term/xterm")

(defun lockstep-input-paste (event)
  "Paste the text of EVENT, or attach the image that it names.
A terminal pastes the name of a file that is dropped on it."
  (interactive "e" lockstep-input-mode)
  (let ((name (replace-regexp-in-string "\\\\\\(.\\)" "\\1" (string-trim (cadr event) "[ ']+" "[ '\n]+"))))
    (if (and (string-prefix-p "/" name) (lockstep--image-file-p name))
        (lockstep-input-attach name)
      (xterm-paste event))))

(defun lockstep-input-detach ()
  "Take all attachments off this prompt."
  (interactive nil lockstep-input-mode)
  (setq lockstep--attachments nil)
  (lockstep--save-input-soon)
  (force-mode-line-update))

(defun lockstep-input-previous (count)
  "Show the prompt that was sent COUNT before this one."
  (interactive "p" lockstep-input-mode)
  (lockstep--load-history)
  (let ((index (+ lockstep--history-index count)))
    (unless (<= -1 index (1- (length lockstep-prompt-history)))
      (user-error "No more prompts"))
    (when (= lockstep--history-index -1)
      (setq lockstep--before-history (lockstep--input-text)))
    (erase-buffer)
    (if (= index -1) (lockstep--leave-history) (insert (nth index lockstep-prompt-history)))
    (setq lockstep--history-index index)))

(defun lockstep-input-next (count)
  "Show the prompt that was sent COUNT after this one, and at last the unsent one."
  (interactive "p" lockstep-input-mode)
  (lockstep-input-previous (- count)))

(provide 'lockstep-input)
;;; lockstep-input.el ends here
