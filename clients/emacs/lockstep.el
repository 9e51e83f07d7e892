;;; lockstep.el --- A coding agent that works while you type  -*- lexical-binding: t; -*-

;; Version: 0.1.0
;; Package-Requires: ((emacs "28.1"))
;; Keywords: tools
;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The Emacs client of Lockstep.  The agent sees your unsaved buffers,
;; edits them only at the version it read, and runs its commands in a
;; sandbox.  Start with the command `lockstep' in a project, or bind the
;; keymap `lockstep-command-map' to a prefix key.

;;; Code:

(require 'lockstep-approval)
(require 'lockstep-question)
(require 'lockstep-drafts)
(require 'lockstep-files)
(require 'lockstep-input)
(require 'lockstep-language)
(require 'lockstep-login)
(require 'lockstep-rewind)
(require 'lockstep-rewrite)
(require 'lockstep-sessions)

;;;###autoload
(defun lockstep (&optional bare)
  "Show this project's chat, and go to the buffer for writing a prompt.
Attach the active region, or else the current file or output, unless
BARE, the prefix argument, is non-nil."
  (interactive "P")
  (let ((server (lockstep--current-server))
        (attachment (unless bare (lockstep--attachment-here))))
    (lockstep--show-chat server)
    (lockstep--show-input server attachment)
    (lockstep--explaining server
      (lockstep--ensure-started server)
      ;; The prompt can be written while another machine is being reached.
      (unless (lockstep--server-remote server) (lockstep--ensure-running server)))))

;;;###autoload
(defun lockstep-hide ()
  "Put away this project's chat, leaving the agent at work."
  (interactive)
  (let ((server (lockstep--current-server)))
    (dolist (mode '(lockstep-input-mode lockstep-chat-mode))
      (when-let* ((buffer (lockstep--find-buffer server mode)))
        (quit-windows-on buffer)))))

;;;###autoload
(defun lockstep-cancel ()
  "Cancel this buffer's rewrites, or if it has none, the agent's turn."
  (interactive)
  (let ((server (lockstep--current-server)))
    (dolist (id (or (lockstep--rewrites-here server) (list (lockstep--session-id (lockstep--current-session)))))
      (lockstep--request server :session/cancel (list :sessionId id)))))

;;;; The session's settings

(defun lockstep--configure (&rest options)
  "Change OPTIONS of this project's session, beginning one if need be."
  (let ((server (lockstep--current-server)))
    (lockstep--show-chat server)
    (apply #'lockstep--session-call (lockstep--ensure-session server) :session/configure options)))

;;;###autoload
(defun lockstep-choose-model (model)
  "Use MODEL, which is PROVIDER/NAME, in this session."
  (interactive
   (let ((listing (with-temp-message "Asking the providers for their models..."
                    (lockstep--call (lockstep--current-server) :model/list))))
     (list (completing-read "Model (provider/name): "
                            (mapcar (lambda (model) (plist-get model :id)) (plist-get listing :models))))))
  (lockstep--configure :model model))

;;;###autoload
(defun lockstep-choose-mode (mode)
  "Put this session in MODE: \"auto\", \"ask\" or \"plan\"."
  (interactive (list (lockstep--choose "Mode: " '(("auto: only extra permissions ask" . "auto")
                                                  ("ask: edits and commands ask" . "ask")
                                                  ("plan: nothing is written" . "plan")))))
  (lockstep--configure :mode mode))

;;;###autoload
(defun lockstep-rename-session (title)
  "Give this session the name TITLE."
  (interactive "sTitle: ")
  (lockstep--session-call (lockstep--current-session) :session/configure :title title))

;;;###autoload
(defun lockstep-compact ()
  "Have the model summarize this session, to make room in its context."
  (interactive)
  (let ((session (lockstep--current-session)))
    (lockstep--request (lockstep--session-server session) :session/compact
                       (lockstep--session-params session))))

;;;; The server

;;;###autoload
(defun lockstep-stop ()
  "Stop this project's server, and with it any turn and command."
  (interactive)
  (lockstep--stop (lockstep--current-server)))

;;;###autoload
(defun lockstep-restart ()
  "Restart this project's server, to apply `lockstep-settings' anew."
  (interactive)
  (let ((server (lockstep--current-server)))
    (lockstep--stop server)
    (lockstep--explaining server (lockstep--ensure-running server))
    (lockstep--notice server "info" "The server is running.")))

;;;###autoload
(defun lockstep-login ()
  "Choose a provider and a model, and keep them in your settings."
  (interactive)
  (let* ((server (lockstep--current-server))
         (session (lockstep--server-session server)))
    (when (or (and session (lockstep--session-turn session))
              (lockstep--others-in-state server "working") (lockstep--others-in-state server "waiting"))
      (user-error "This restarts the server; wait for the turn to end, or cancel it"))
    (let ((step (lockstep--log-in server)))
      (lockstep--stop server)
      (lockstep--configure :model (plist-get step :model))
      (lockstep--notice server "info" (plist-get step :title)))))

;;;###autoload
(defun lockstep-edit-settings ()
  "Visit your own settings file, with an example if it is new."
  (interactive)
  (let* ((folder (with-temp-buffer (getenv "XDG_CONFIG_HOME")))
         (file (expand-file-name "lockstep/config.json"
                                 (if (and folder (file-name-absolute-p folder)) folder "~/.config"))))
    (make-directory (file-name-directory file) t)
    (find-file-other-window file)
    (when (zerop (buffer-size))
      (insert "{\n"
              "  // PROVIDER/NAME. For a hosted model, also run `lockstep login PROVIDER`.\n"
              "  \"model\": \"ollama/qwen3\"\n"
              "}\n"))
    (message "What you save here holds from the next prompt")))

;;;###autoload
(defun lockstep-show-log ()
  "Show the server's standard error, or all its traffic under `lockstep-trace'."
  (interactive)
  (let* ((server (lockstep--current-server))
         (connection (lockstep--server-connection server))
         (log (if (and lockstep-trace connection) (jsonrpc-events-buffer connection)
                (lockstep--server-log server))))
    (unless (buffer-live-p log)
      (user-error "This project's server has not been started"))
    (display-buffer log)))

;;;###autoload (autoload 'lockstep-command-map "lockstep" nil t 'keymap)
(defvar lockstep-command-map
  (let ((map (make-sparse-keymap)))
    (pcase-dolist (`(,key . ,command)
                   '(("l" . lockstep) ("p" . lockstep-prompt) ("q" . lockstep-hide)
                     ("a" . lockstep-answer) ("k" . lockstep-cancel) ("r" . lockstep-review)
                     ("e" . lockstep-rewrite) ("u" . lockstep-undo) ("U" . lockstep-redo)
                     ("R" . lockstep-rewind) ("F" . lockstep-fork) ("L" . lockstep-list-sessions)
                     ("]" . lockstep-next-change) ("[" . lockstep-previous-change)
                     ("+" . lockstep-keep-change) ("-" . lockstep-undo-change)
                     ("s" . lockstep-choose-session) ("N" . lockstep-new-session)
                     ("m" . lockstep-choose-model) ("M" . lockstep-choose-mode)
                     ("d" . lockstep-draft) ("D" . lockstep-review-draft)
                     ("S" . lockstep-status)))
      (define-key map (kbd key) command))
    map)
  "Lockstep's commands, for a prefix key of your choice.")
(defalias 'lockstep-command-map lockstep-command-map)

(provide 'lockstep)
;;; lockstep.el ends here
