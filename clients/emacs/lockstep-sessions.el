;;; lockstep-sessions.el --- Several sessions at once  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; The chat shows one session of a project while the others go on.  This
;; file lists them, and says when one of the others ends or asks.

;;; Code:

(require 'tabulated-list)
(require 'lockstep-input)

(defun lockstep--turn-to (server id)
  "Show the session ID of SERVER, or an empty chat if ID is nil."
  (lockstep--show-chat server)
  (lockstep--switch-session server id))

;;;###autoload (autoload 'lockstep-new-session "lockstep" nil t)
(defun lockstep-new-session ()
  "Have the next prompt begin a new session.
The current one stays open, and goes on with its turn."
  (interactive)
  (lockstep--turn-to (lockstep--current-server) nil))

(defun lockstep-parent-session ()
  "Turn from a sub-agent's session to the one that started it."
  (interactive nil lockstep-chat-mode)
  (let ((server lockstep--buffer-server))
    (lockstep--turn-to server (or (plist-get (lockstep--summary server (lockstep--session-id-of server)) :parentId)
                                  (user-error "This session is not a sub-agent")))))

(defun lockstep--session-title (summary)
  "Return the title in SUMMARY of a session."
  (let ((title (lockstep--one-line (plist-get summary :title) 50)))
    (if (string-empty-p title) "Untitled" title)))

(defun lockstep--state-label (summary)
  "Say whether the session with SUMMARY is working or waiting, or gave no answer."
  (pcase (plist-get summary :state)
    ("working" (lockstep--face 'success "working"))
    ((and (or "waiting" "unknown") state) (lockstep--face 'warning state))
    (_ "")))

(defun lockstep--updated-label (summary)
  "Say when the session with SUMMARY last changed."
  (lockstep--face 'shadow (format-time-string "%F %R" (date-to-time (plist-get summary :updatedAt)))))

(defun lockstep--listed-sessions (result)
  "Return the sessions in RESULT of `session/list' that the user can turn to."
  (seq-remove (lambda (summary) (or (equal (plist-get summary :kind) "rewrite")
                                    (equal (lockstep--draft-state summary) "discarded")))
              (plist-get result :sessions)))

(defun lockstep--listed-title (summary)
  "Return the title in SUMMARY of a session, marked if it is a sub-agent's."
  (concat (and (plist-get summary :parentId) (lockstep--glyph "↳ " "- ")) (lockstep--session-title summary)))

(defun lockstep--session-choice (summary)
  "Return (LABEL . ID) for the session with SUMMARY."
  (cons (format "%s %-7s  %s  %s%s" (truncate-string-to-width (lockstep--listed-title summary) 53 nil ?\s)
                (lockstep--state-label summary) (lockstep--updated-label summary)
                (lockstep--face 'shadow (lockstep--one-line (plist-get summary :sessionId)))
                (if-let* ((kind (lockstep--kind-label summary))) (concat "  " kind) ""))
        (plist-get summary :sessionId)))

;;;###autoload (autoload 'lockstep-choose-session "lockstep" nil t)
(defun lockstep-choose-session ()
  "Turn to one of this project's sessions, even one that another window has open."
  (interactive)
  (let* ((server (lockstep--current-server))
         (choices (or (mapcar #'lockstep--session-choice
                              (lockstep--listed-sessions (lockstep--list server)))
                      (user-error "This project has no sessions yet"))))
    (lockstep--turn-to server (lockstep--choose "Session: " choices))))

;;;; The list

(defvar lockstep-sessions-mode-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "RET") 'lockstep-sessions-show)
    (define-key map (kbd "k") 'lockstep-sessions-cancel)
    (define-key map (kbd "x") 'lockstep-sessions-close)
    (define-key map (kbd "N") 'lockstep-new-session)
    (define-key map (kbd "r") 'lockstep-review-draft)
    (define-key map (kbd "A") 'lockstep-merge-draft)
    (define-key map (kbd "u") 'lockstep-undo-merge)
    (define-key map (kbd "C") 'lockstep-catch-up-draft)
    (define-key map (kbd "D") 'lockstep-discard-draft)
    map)
  "The keymap of `lockstep-sessions-mode'.")

(define-derived-mode lockstep-sessions-mode tabulated-list-mode "Lockstep sessions"
  "Major mode for the list of a project's sessions.

\\{lockstep-sessions-mode-map}"
  :interactive nil
  (setq tabulated-list-format [(" " 1) ("State" 8 t) ("Title" 36 t) ("Updated" 17 t) ("" 0)]
        mode-line-format " Sessions:  RET show  k cancel  x close  N new  q quit    Drafts:  r review  A merge  D discard")
  (setq-local revert-buffer-function (lambda (&rest _) (lockstep-list-sessions)))
  (tabulated-list-init-header))

(defun lockstep--session-row (server summary)
  "Return the entry of the list for the session of SERVER with SUMMARY."
  (let* ((id (plist-get summary :sessionId))
         (notes (list (lockstep--kind-label summary) (lockstep--step-label server summary)
                      (and (lockstep--has-unsent-p server id) "unsent prompt")
                      (and (lockstep--true-p (plist-get summary :held)) "in another window"))))
    (list id (vector (if (equal id (lockstep--session-id-of server)) (lockstep--glyph "▸" ">") "")
                     (lockstep--state-label summary) (lockstep--listed-title summary)
                     (lockstep--updated-label summary)
                     (lockstep--face 'shadow (string-join (delq nil notes) ", "))))))

(defun lockstep--fill-sessions (server result)
  "Show RESULT of `session/list' in the list of SERVER, if it has one."
  (when-let* ((buffer (lockstep--find-buffer server 'lockstep-sessions-mode)))
    (with-selected-window (or (get-buffer-window buffer) (selected-window))
      (with-current-buffer buffer
        (setq tabulated-list-entries (mapcar (lambda (summary) (lockstep--session-row server summary))
                                             (lockstep--listed-sessions result)))
        (tabulated-list-print t)))))

(defun lockstep--refresh-sessions (server)
  "Bring the list of SERVER up to date, if it has one, without waiting."
  (when (lockstep--find-buffer server 'lockstep-sessions-mode)
    (lockstep--list-soon server)))

(defun lockstep--refresh-visible-sessions (server)
  "Bring the list of SERVER up to date, if it is in a window."
  (when-let* ((buffer (lockstep--find-buffer server 'lockstep-sessions-mode))
              ((get-buffer-window buffer t)))
    (lockstep--list-soon server)))

(add-hook 'lockstep--step-functions #'lockstep--refresh-visible-sessions)
(add-hook 'lockstep--listed-functions #'lockstep--fill-sessions)
(add-hook 'lockstep--switch-functions #'lockstep--refresh-sessions)
(add-hook 'lockstep--state-functions #'lockstep--refresh-sessions)

;;;###autoload (autoload 'lockstep-list-sessions "lockstep" nil t)
(defun lockstep-list-sessions ()
  "List this project's sessions, with those that are working or waiting."
  (interactive)
  (let* ((server (lockstep--current-server))
         (result (lockstep--list server)))
    (pop-to-buffer (lockstep--buffer server "sessions" #'lockstep-sessions-mode)
                   '((display-buffer-reuse-window display-buffer-at-bottom) (window-height . 10)))
    (lockstep--fill-sessions server result)))

(defun lockstep--listed-id ()
  "Return the id of the session on this line."
  (or (tabulated-list-get-id) (user-error "No session is on this line")))

(defun lockstep-sessions-show ()
  "Show the session on this line in the chat."
  (interactive nil lockstep-sessions-mode)
  (lockstep--turn-to lockstep--buffer-server (lockstep--listed-id)))

(defun lockstep-sessions-cancel ()
  "Cancel the turn of the session on this line."
  (interactive nil lockstep-sessions-mode)
  (let ((server lockstep--buffer-server)
        (id (lockstep--listed-id)))
    (lockstep--call server (lockstep--opening-method server) (list :sessionId id :limit 1))
    (lockstep--call server :session/cancel (list :sessionId id))))

(defun lockstep-sessions-close ()
  "Close the session on this line, which ends its turn and its commands.
One that another window holds goes on there.  It stays in the list."
  (interactive nil lockstep-sessions-mode)
  (let ((server lockstep--buffer-server)
        (id (lockstep--listed-id)))
    (unless (or (string-empty-p (aref (tabulated-list-get-entry) 1))
                (y-or-n-p "This session's turn has not ended.  Close it? "))
      (user-error "It is left open"))
    (when (equal id (lockstep--session-id-of server))
      (lockstep--switch-session server nil))
    (lockstep--call server :session/close (list :sessionId id))
    (remhash id (lockstep--server-states server))
    (lockstep-list-sessions)))

;;;; Notices

(cl-defmethod lockstep--on-notification (server (_method (eql 'session/state)) params)
  "Note the state in PARAMS of a session of SERVER.
Unless the chat shows that session, say when it ends or asks."
  (let* ((id (plist-get params :sessionId))
         (before (cl-shiftf (gethash id (lockstep--server-states server)) params))
         (draft (lockstep--draft-p server id))
         (name (format "%s\"%s\"" (if draft "draft " "") (lockstep--session-title params))))
    (cond ((or (equal id (lockstep--session-id-of server)) (lockstep--busy-child-p server id)))
          ((and (equal (plist-get params :state) "waiting") (not (equal (plist-get before :state) "waiting")))
           (lockstep--message "Lockstep: %s is waiting for you (%s)" name
                              (substitute-command-keys "\\[lockstep-answer]")))
          ;; A rewrite says so itself.
          ((assoc id (lockstep--server-rewrites server)))
          ((plist-get params :ended)
           (lockstep--message "Lockstep: %s %s%s" name (lockstep--ending-words (plist-get params :ended))
                              (if draft (substitute-command-keys " (\\[lockstep-review-draft])") ""))))
    (if (lockstep--summary server id) (lockstep--list-soon server) (lockstep--refresh-sessions server))
    (force-mode-line-update t)))

(provide 'lockstep-sessions)
;;; lockstep-sessions.el ends here
