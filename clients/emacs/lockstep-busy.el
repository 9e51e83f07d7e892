;;; lockstep-busy.el --- Know what the user is in the middle of  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; A message from the server can arrive whenever Emacs waits, even inside
;; a command.  Many commands remember positions as plain numbers, and would
;; change the wrong text if an edit shifted it.  This file decides whether
;; a change to a buffer is harmless now, or what it must wait for.
;;
;; Each thing that a change waits for is a hold, of one of three kinds:
;;
;; - `firm' lasts until the user ends it, as a selection does.
;; - `menu' is a completion that is only on offer.  Such a menu is nearly
;;   always open, so it is closed once a change has waited for a while.
;; - `sequence' is a command that the next key might continue, as `undo'.
;;   Nothing ends it but that key, so it lapses when the user has paused.

;;; Code:

(require 'lockstep-sync)

(declare-function company-abort "ext:company")
(declare-function completion-preview-active-mode "ext:completion-preview")
(declare-function tramp-dissect-file-name "tramp")
(declare-function tramp-get-connection-process "tramp")
(declare-function tramp-get-connection-property "tramp-cache")
(declare-function yas-active-snippets "ext:yasnippet")

(defcustom lockstep-busy-variables
  '((isearch-mode . "a search is in progress")
    (rectangle-mark-mode . "a rectangle is selected")
    (cua--rectangle . "a rectangle is selected")
    (multiple-cursors-mode . "there are several cursors")
    (evil-mc-cursor-list . "there are several cursors")
    (iedit-mode . "there are several cursors")
    (tempel--active . "a snippet is being filled in"))
  "Variables that make the agent's edits wait, each with the reason to show.
An edit waits while one of them is non-nil in the buffer that it changes."
  :type '(alist :key-type symbol :value-type string) :group 'lockstep)

(defcustom lockstep-sequence-commands
  '(undo undo-only undo-redo undo-tree-undo undo-tree-redo undo-fu-only-undo undo-fu-only-redo
    dabbrev-expand hippie-expand cycle-spacing flyspell-auto-correct-word
    flyspell-auto-correct-previous-word evil-undo evil-redo evil-complete-next
    evil-complete-previous evil-paste-after evil-paste-before evil-visual-paste)
  "Commands that go on from where they were when they are repeated.
After one of them, the agent's edits to that buffer wait for another
command or a pause."
  :type '(repeat symbol) :group 'lockstep)

(defconst lockstep--menu-patience 2
  "For how many seconds a change waits before it closes a menu.")

(defconst lockstep--sequence-patience 10
  "For how many seconds the user must pause before a sequence lapses.")

(defconst lockstep--network-patience 0.5
  "For how many seconds the user must pause before Tramp is used unasked.")

(cl-defstruct (lockstep--hold (:constructor lockstep--hold (reason &optional (kind 'firm) end))
                              (:copier nil))
  "Something that a change must wait for."
  reason kind
  (end nil :documentation "A function that ends it without changing any text."))

;;;; Running commands

(defvar lockstep--commands nil
  "The latest command at each depth of recursive editing, innermost first.
Each is (DEPTH BUFFER COMMAND), where BUFFER is the one it began in.")

(defvar lockstep--command-time 0
  "When the latest command began.")

(defun lockstep--note-command ()
  "Remember which command is beginning, and in which buffer."
  (setq lockstep--command-time (float-time))
  (let ((depth (recursion-depth)))
    (while (and lockstep--commands (>= (caar lockstep--commands) depth))
      (pop lockstep--commands))
    (push (list depth (current-buffer) this-command) lockstep--commands)))

(defun lockstep--busy-follow-state (_server)
  "Follow commands for as long as any server is ready."
  (if (seq-some #'lockstep--ready-p lockstep--servers)
      (add-hook 'pre-command-hook #'lockstep--note-command)
    (remove-hook 'pre-command-hook #'lockstep--note-command)
    (setq lockstep--commands nil)))

(add-hook 'lockstep--state-functions #'lockstep--busy-follow-state)

(defun lockstep--selected-p ()
  "Return non-nil if the user's keys go to the current buffer."
  (eq (current-buffer) (window-buffer)))

(defun lockstep--command-hold ()
  "Return the hold of a command that is at work in the current buffer.
This covers all that read input: a replace, the minibuffer, an operator."
  (let* ((depth (if (lockstep--in-command-p) (recursion-depth) (1- (recursion-depth))))
         (running (seq-filter (lambda (entry) (<= (car entry) depth)) lockstep--commands))
         (own (seq-find (lambda (entry) (eq (nth 1 entry) (current-buffer))) (reverse running)))
         (command (if (and own (= (car own) (recursion-depth))) real-this-command (nth 2 own))))
    (when (or own (and (>= depth 0) (memq (current-buffer)
                                          (list (window-buffer)
                                                (window-buffer (minibuffer-selected-window))))))
      (lockstep--hold (format "%s has not finished"
                              (if (and command (symbolp command)) command "a command"))))))

(defun lockstep--background-hold ()
  "Return the hold of a timer that waits for something about this buffer.
Idle completion does so, having noted where the word begins."
  (when (and (or non-essential throw-on-input) (lockstep--selected-p))
    (lockstep--hold "a completion is being fetched")))

(defun lockstep--input-method-hold ()
  "Return the hold of an input method with unfinished text in the current buffer."
  (when (lockstep--composing-p)
    (lockstep--hold "a character is being composed")))

(defun lockstep--network-busy (server)
  "Return why the files of SERVER cannot be read or written now, if so.
Tramp holds up typing while it works, and must not be entered twice."
  (when-let* ((host (lockstep--tramp-host server)))
    (cond ((equal (plist-get (lockstep--server-remote server) :state) "reconnecting") "the connection is lost")
          ((when-let* ((process (tramp-get-connection-process (tramp-dissect-file-name host))))
             (tramp-get-connection-property process "locked" nil))
           "Tramp is busy")
          (lockstep--awaited nil)
          ((or (lockstep--in-command-p) (< (float-time) (+ lockstep--command-time lockstep--network-patience)))
           "you are typing"))))

;;;; States that last from one command to the next

(defun lockstep--mode-hold ()
  "Return the hold of a mode that the user has entered in the current buffer."
  (when-let* ((reason
               (or (cdr (seq-find (lambda (entry) (and (boundp (car entry)) (symbol-value (car entry))))
                                  lockstep-busy-variables))
                   (and (lockstep--selected-p)
                        (cond ((or defining-kbd-macro executing-kbd-macro)
                               "a keyboard macro is in progress")
                              ((and track-mouse overriding-terminal-local-map)
                               "the mouse is being dragged"))))))
    (lockstep--hold reason)))

(defun lockstep--touches-p (spans one other)
  "Return non-nil if any of SPANS touches the lines from ONE point to the OTHER."
  (let ((first (save-excursion (goto-char (min one other)) (forward-line 0) (point)))
        (last (save-excursion (goto-char (max one other)) (end-of-line) (point))))
    (seq-some (pcase-lambda (`(,start ,end)) (and (<= start last) (>= end first))) spans)))

(defun lockstep--marked-text-hold (spans)
  "Return the hold of a selection, snippet or yank that SPANS would touch.
These are kept by markers, so a change elsewhere is harmless."
  (cond ((and (region-active-p) (lockstep--touches-p spans (point) (mark t)))
         (lockstep--hold "the text is selected"))
        ((and (bound-and-true-p yas-minor-mode)
              (seq-some (pcase-lambda (`(,start ,end))
                          (yas-active-snippets (max (point-min) (1- start)) (min (point-max) (1+ end))))
                        spans))
         (lockstep--hold "a snippet is being filled in"))
        ((and (eq last-command 'yank) (lockstep--selected-p) (mark t)
              (lockstep--touches-p spans (point) (mark t)))
         (lockstep--hold "yank may be continued" 'sequence #'lockstep--end-sequence))))

(defun lockstep--end-sequence ()
  "Make the next command begin afresh."
  (setq last-command 'ignore))

(defun lockstep--sequence-hold ()
  "Return the hold of a command that the next key may continue in this buffer."
  (let ((expanded (bound-and-true-p dabbrev--last-abbrev-location)))
    (cond ((not (lockstep--selected-p)) nil)
          ((memq last-command lockstep-sequence-commands)
           (lockstep--hold (format "%s may be continued" last-command)
                           'sequence #'lockstep--end-sequence))
          ;; After a space, it copies the word that follows the last one it found.
          ((and (markerp expanded) (eq (marker-buffer expanded) (current-buffer))
                (= (point) (1+ expanded)) (eq (char-before) ?\s))
           (lockstep--hold "dabbrev-expand may be continued" 'sequence
                           (lambda () (set-marker expanded nil))))
          (overriding-terminal-local-map (lockstep--hold "a key is awaited" 'sequence)))))

(defun lockstep--evil-hold ()
  "Return the hold of a state of Evil in which it has noted lines or positions."
  (pcase (bound-and-true-p evil-state)
    ('replace (lockstep--hold "text is being overwritten"))
    ((and 'insert (guard (bound-and-true-p evil-insert-vcount)))
     (lockstep--hold "a block insert is in progress"))))

(defun lockstep--completion-windows ()
  "Return the windows that list completions for the current buffer."
  (seq-filter (lambda (window)
                (eq (buffer-local-value 'completion-reference-buffer (window-buffer window))
                    (current-buffer)))
              (window-list-1 nil 'nomini 'visible)))

(defun lockstep--completion-hold ()
  "Return the hold of a completion menu in the current buffer."
  (let ((windows (lockstep--completion-windows))
        (chosen (bound-and-true-p company-selection-changed))
        (reason "a completion menu is open"))
    (cond ((or (memq (selected-window) windows)
               ;; These show the choice as if it were typed, so closing them would remove text.
               (and chosen (memq 'company-tng-frontend (bound-and-true-p company-frontends)))
               (when-let* ((preview (bound-and-true-p corfu--preview-ov)))
                 (eq (overlay-buffer preview) (current-buffer))))
           (lockstep--hold "a completion is being chosen"))
          ((bound-and-true-p company-candidates)
           (lockstep--hold reason (if chosen 'sequence 'menu) #'company-abort))
          ((or windows (and completion-in-region-mode (lockstep--selected-p)))
           (lockstep--hold reason 'menu
                           (lambda ()
                             (when (lockstep--selected-p) (completion-in-region-mode -1))
                             (dolist (window (lockstep--completion-windows))
                               (quit-window nil window)))))
          ((bound-and-true-p completion-preview-active-mode)
           (lockstep--hold reason 'menu (lambda () (completion-preview-active-mode -1)))))))

;;;; The verdict

(defun lockstep--holds (buffer spans)
  "Return (BUFFER . HOLD) for each hold on changing SPANS of BUFFER.
Its indirect buffers share its text, so their holds count too."
  (cl-loop for other in (buffer-list)
           when (eq buffer (or (buffer-base-buffer other) other))
           nconc (with-current-buffer other
                   (save-restriction
                     (widen)
                     (mapcar (lambda (hold) (cons other hold))
                             (delq nil (list (lockstep--input-method-hold) (lockstep--mode-hold)
                                             (lockstep--command-hold) (lockstep--evil-hold)
                                             (lockstep--background-hold) (lockstep--marked-text-hold spans)
                                             (lockstep--completion-hold)
                                             (lockstep--sequence-hold))))))))

(defun lockstep--lapsed-p (hold waited)
  "Return non-nil if HOLD gives way to a change that has WAITED so many seconds."
  (pcase (lockstep--hold-kind hold)
    ('menu (>= waited lockstep--menu-patience))
    ('sequence (>= (float-time (or (current-idle-time) 0)) lockstep--sequence-patience))))

(defun lockstep--busy (targets waited)
  "Return why TARGETS cannot be changed now, or nil if that is harmless.
Each is (BUFFER . SPANS), and each span is (START END ...).  The change has
WAITED so many seconds.  If only lapsed holds are left, end those."
  ;; The user's own undo cannot wait for the user, whose command waits for it.
  (unless (memq lockstep--awaited '(:session/undo :session/redo :session/rewind :marks/undo))
    (let* ((holds (mapcan (lambda (target) (lockstep--holds (car target) (cdr target))) targets))
           (standing (seq-find (lambda (entry) (not (lockstep--lapsed-p (cdr entry) waited))) holds)))
      (if standing
          (lockstep--hold-reason (cdr standing))
        (pcase-dolist (`(,buffer . ,hold) holds)
          (when-let* ((end (lockstep--hold-end hold)))
            (with-current-buffer buffer (funcall end))))))))

(provide 'lockstep-busy)
;;; lockstep-busy.el ends here
