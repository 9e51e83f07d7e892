;;; lockstep-chat.el --- The chat buffer  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Shows a session's events as a list of blocks, which change in place as
;; text streams in.

;;; Code:

(require 'ewoc)
(require 'lockstep-blocks)
(require 'lockstep-status)

(declare-function lockstep--turn-to "lockstep-sessions")
(declare-function lockstep-review "lockstep-review")
(declare-function lockstep-undo "lockstep-review")

(defcustom lockstep-chat-display-action
  '(display-buffer-in-side-window (side . right) (slot . 0) (window-width . 0.42))
  "How `display-buffer' shows the chat."
  :type 'sexp :risky t :group 'lockstep)

(defconst lockstep--live-output-limit 32768
  "How many characters of a running command's output are kept.")

(defvar-local lockstep--ewoc nil
  "The blocks of this chat.")

(defvar-local lockstep--nodes nil
  "The nodes that may yet change, in a table by (KIND . ID).")

(defvar-local lockstep--stale-nodes nil
  "The nodes that have streamed text which is not yet shown.")

(defvar-local lockstep--reply-parts nil
  "What has been cut off the streaming reply, as (NODE . TEXT), newest first.")

(defvar-local lockstep--reply-fence ""
  "The line that was put before the rest of the reply, to go on with its code.")

(defvar-local lockstep--prompted nil
  "Non-nil if the running turn began with a prompt.")

(defvar lockstep-chat-mode-map
  (let ((map (make-sparse-keymap)))
    (pcase-dolist (`(,key . ,command)
                   '(("TAB" . lockstep-chat-toggle) ("n" . lockstep-chat-next)
                     ("p" . lockstep-chat-previous) ("f" . forward-button) ("b" . backward-button)
                     ("i" . lockstep) ("RET" . lockstep) ("q" . lockstep-hide)
                     ("y" . lockstep-allow) ("d" . lockstep-deny) ("a" . lockstep-answer)
                     ("k" . lockstep-cancel) ("C-c C-k" . lockstep-cancel)
                     ("r" . lockstep-review) ("u" . lockstep-undo) ("U" . lockstep-redo)
                     ("s" . lockstep-choose-session) ("N" . lockstep-new-session)
                     ("L" . lockstep-list-sessions) ("R" . lockstep-rewind) ("F" . lockstep-fork)
                     ("D" . lockstep-review-draft) ("^" . lockstep-parent-session)
                     ("m" . lockstep-choose-model) ("M" . lockstep-choose-mode)
                     ("w" . lockstep-chat-copy-code) ("S" . lockstep-status) ("g" . nil)))
      (define-key map (kbd key) command))
    map)
  "The keymap of `lockstep-chat-mode'.")

(define-derived-mode lockstep-chat-mode special-mode "Lockstep"
  "Major mode for the conversation with Lockstep.

\\{lockstep-chat-mode-map}"
  :interactive nil
  (buffer-disable-undo)
  (setq-local word-wrap t
              truncate-lines nil
              truncate-partial-width-windows nil
              scroll-conservatively 101
              bidi-paragraph-direction 'left-to-right
              header-line-format '(" " (:eval (lockstep--session-line lockstep--buffer-server (1- (window-width)))))
              mode-line-format '(" " mode-name "  "
                                 (:eval (lockstep--status-line lockstep--buffer-server))))
  (lockstep--chat-clear))

(defun lockstep--chat-clear ()
  "Empty the chat in the current buffer."
  (let ((inhibit-read-only t))
    (erase-buffer)
    (setq lockstep--nodes (make-hash-table :test #'equal)
          lockstep--stale-nodes nil
          lockstep--reply-parts nil
          lockstep--reply-fence ""
          lockstep--ewoc
          (ewoc-create #'lockstep--insert-block
                       (lockstep--face 'shadow "i write  r review  u undo  R rewind  ? help\n")
                       nil t))
    (goto-char (point-max))))

;;;; Changing blocks

(defun lockstep--chat-update (change)
  "Call CHANGE to alter the current chat, and keep each reader's place.
A window whose point is at the end follows the end."
  (let* ((inhibit-read-only t)
         (deactivate-mark nil)
         (place (lambda (point)
                  (unless (= point (point-max))
                    (let ((node (ewoc-locate lockstep--ewoc point)))
                      (cons node (- point (if node (ewoc-location node) 0)))))))
         (find (pcase-lambda (`(,node . ,offset))
                 (if offset (+ offset (or (and node (marker-position (ewoc-location node))) 0))
                   (point-max))))
         (own (funcall place (point)))
         (windows (mapcar (lambda (window)
                            (list window (funcall place (window-point window))
                                  (funcall place (window-start window))))
                          (get-buffer-window-list nil nil t))))
    (prog1 (funcall change)
      (goto-char (funcall find own))
      (pcase-dolist (`(,window ,point ,start) windows)
        (when start (set-window-start window (funcall find start) t))
        (set-window-point window (funcall find point))))))

(defun lockstep--chat-add (key &rest slots)
  "Add a block with SLOTS to the current chat, and return its node.
KEY, unless nil, finds it in `lockstep--nodes'."
  (let ((node (lockstep--chat-update
               (lambda () (ewoc-enter-last lockstep--ewoc (apply #'lockstep--make-block slots))))))
    (when key (puthash key node lockstep--nodes))
    node))

(defun lockstep--join-deltas (node)
  "Add what has streamed into NODE to its text, all at once to save garbage."
  (when-let* ((block (ewoc-data node))
              (deltas (cl-shiftf (lockstep--block-deltas block) nil))
              (text (apply #'concat (lockstep--block-text block) (nreverse deltas))))
    (setf (lockstep--block-text block)
          (if (and (eq (lockstep--block-kind block) 'tool) (length> text lockstep--live-output-limit))
              (substring text (- lockstep--live-output-limit))
            text))))

(defun lockstep--chat-redraw (&rest nodes)
  "Show NODES of the current chat as they are now."
  (mapc #'lockstep--join-deltas nodes)
  (setq lockstep--stale-nodes (seq-difference lockstep--stale-nodes nodes #'eq))
  (lockstep--chat-update (lambda () (apply #'ewoc-invalidate lockstep--ewoc nodes))))

(defun lockstep--chat-catch-up ()
  "Show all that has streamed into the current chat."
  (mapc #'lockstep--join-deltas lockstep--stale-nodes)
  (lockstep--cut-reply)
  (when-let* ((node (car (memq (gethash '(reply) lockstep--nodes) lockstep--stale-nodes))))
    (setq lockstep--stale-nodes (delq node lockstep--stale-nodes))
    (lockstep--chat-update
     (lambda ()
       (let ((next (ewoc-next lockstep--ewoc node)))
         (lockstep--extend-reply (ewoc-data node) (marker-position (ewoc-location node))
                                 (if next (marker-position (ewoc-location next)) (point-max)))))))
  (when lockstep--stale-nodes (apply #'lockstep--chat-redraw lockstep--stale-nodes)))

(defun lockstep--chat-redraw-soon (node)
  "Show NODE shortly, along with whatever else streams in by then."
  (unless lockstep--stale-nodes
    (let ((buffer (current-buffer)))
      ;; A long block takes longer to draw, and must leave time for typing.
      (run-at-time (+ 0.04 (/ (length (lockstep--block-text (ewoc-data node))) 200000.0)) nil
                   (lambda ()
                     (when (buffer-live-p buffer)
                       (with-current-buffer buffer
                         (lockstep--collecting-less (lockstep--chat-catch-up))))))))
  (cl-pushnew node lockstep--stale-nodes))

(defun lockstep--chat-settle (key result)
  "Give the block at KEY, if there is one, its final RESULT."
  (when-let* ((node (gethash key lockstep--nodes)))
    (remhash key lockstep--nodes)
    (setf (lockstep--block-result (ewoc-data node)) result)
    (lockstep--chat-redraw node)))

(defun lockstep--chat-say (level message &rest actions)
  "Add a notice of LEVEL with MESSAGE.  Each of ACTIONS is (LABEL . COMMAND)."
  (lockstep--chat-add nil :kind 'notice :data (list :level level :message message :actions actions)))

;;;; Events

(defun lockstep--streaming-node (kind)
  "Return the node into which KIND streams, which is `reply' or `aside'."
  (or (gethash (list kind) lockstep--nodes)
      (lockstep--chat-add (list kind) :kind kind :data '(:title "Reasoning"))))

(defun lockstep--cut-reply ()
  "Make the start of a long streaming reply a block that is not drawn again."
  (when-let* ((node (gethash '(reply) lockstep--nodes))
              (block (ewoc-data node))
              (text (lockstep--block-text block))
              (break (and (length> text (lockstep--markdown-limit (nth 2 (lockstep--block-settled block))))
                          (lockstep--markdown-break text))))
    (pcase-let* ((`(,index ,blank ,fence) break)
                 (rest (lockstep--make-block :kind 'reply :joined-above (not blank))))
      (push (cons node (substring text (length lockstep--reply-fence) index)) lockstep--reply-parts)
      (setf lockstep--reply-fence (if fence (concat fence "\n") "")
            (lockstep--block-text rest) (concat lockstep--reply-fence (substring text index))
            (lockstep--block-text block) (substring text 0 index)
            (lockstep--block-joined-below block) (not blank))
      (lockstep--chat-redraw node)
      (puthash '(reply) (lockstep--chat-update (lambda () (ewoc-enter-after lockstep--ewoc node rest)))
               lockstep--nodes))))

(defun lockstep--rest-of-reply (text)
  "Return what the parts that were cut off lack of TEXT, the whole reply.
Remove them if it does not begin with them."
  (let* ((parts (cl-shiftf lockstep--reply-parts nil))
         (fence (cl-shiftf lockstep--reply-fence ""))
         (shown (mapconcat #'cdr (reverse parts) "")))
    (cond ((null parts) text)
          ((and text (string-prefix-p shown text)) (concat fence (substring text (length shown))))
          (t (lockstep--chat-update (lambda () (apply #'ewoc-delete lockstep--ewoc (mapcar #'car parts))))
             text))))

(defun lockstep--end-stream (kind text)
  "Put TEXT in place of what has streamed as KIND, or remove it if empty."
  (when (eq kind 'reply) (setq text (lockstep--rest-of-reply text)))
  (if (member text '(nil ""))
      (when-let* ((node (gethash (list kind) lockstep--nodes)))
        (setq lockstep--stale-nodes (delq node lockstep--stale-nodes))
        (lockstep--chat-update (lambda () (ewoc-delete lockstep--ewoc node))))
    (let ((node (lockstep--streaming-node kind)))
      (setf (lockstep--block-text (ewoc-data node)) text
            (lockstep--block-deltas (ewoc-data node)) nil)
      (lockstep--chat-redraw node)))
  (remhash (list kind) lockstep--nodes))

(defun lockstep--show-delta (delta)
  "Add the text of DELTA to its block."
  (when-let* ((node (pcase (plist-get delta :kind)
                      ("text" (lockstep--streaming-node 'reply))
                      ("reasoning" (lockstep--streaming-node 'aside))
                      ("output" (gethash (cons 'tool (plist-get delta :callId)) lockstep--nodes)))))
    (push (plist-get delta :text) (lockstep--block-deltas (ewoc-data node)))
    (lockstep--chat-redraw-soon node)))

(defun lockstep--settle-all (&optional but-reply)
  "End every block that was waiting for more.
With BUT-REPLY, leave the reply, of which the log may have the final form."
  (unless but-reply (setq lockstep--reply-parts nil lockstep--reply-fence ""))
  (dolist (key (hash-table-keys lockstep--nodes))
    (unless (and but-reply (member key '((reply) (aside))))
      (lockstep--chat-settle key '(:decision "cancelled" :status "failed" :summary "interrupted")))))

(defun lockstep--show-turn-end (session event)
  "Say how the turn of SESSION ended, given its last EVENT."
  (let* ((data (plist-get event :data))
         (turn (plist-get event :turnId))
         (failure (plist-get (plist-get data :error) :message)))
    (lockstep--settle-all)
    (cond ((not lockstep--prompted))
          (failure (lockstep--chat-say "error" failure))
          ((equal (plist-get data :reason) "cancelled") (lockstep--chat-say "warning" "Cancelled.")))
    (when (and lockstep--prompted (not (member (plist-get data :diff) '(nil ""))))
      (lockstep--chat-add
       nil :kind 'changes
       :data (list :files (plist-get data :files) :more (plist-get data :moreFiles)
                   :actions `(("Review" . ,(lambda () (interactive) (lockstep-review turn)))
                              ("Undo" . ,(lambda () (interactive) (lockstep-undo turn)))
                              ,@(and (lockstep--draft-p (lockstep--session-server session) (lockstep--session-id session))
                                     '(("Review the draft" . lockstep-review-draft)))))))
    (when (and lockstep--prompted (lockstep--session-live-p session) (not (get-buffer-window nil t)))
      (lockstep--message "Lockstep: %s" (if failure (lockstep--one-line failure) "the turn has ended")))
    (setq lockstep--prompted nil)))

(defun lockstep--undo-summary (verb result)
  "Say what an undo or redo with RESULT did.  VERB is its past tense."
  (let ((files (or (plist-get result :listed) (plist-get result :files))))
    (concat (if (seq-empty-p files) (format "%s nothing." verb)
              (format "%s the changes to %s." verb (lockstep--one-line (string-join files ", "))))
            (mapconcat (lambda (path)
                         (format "\nLeft %s: %s." (lockstep--one-line path)
                                 (lockstep--one-line
                                  (plist-get (plist-get result :reasons) (intern (concat ":" path))))))
                       (plist-get result :conflicts) ""))))

(defun lockstep--show-event (session event)
  "Show EVENT of SESSION in the current chat."
  (let ((data (plist-get event :data)))
    (pcase (plist-get event :type)
      ("delta" (lockstep--show-delta data))
      ("user.message"
       (setq lockstep--prompted t)
       (lockstep--chat-add nil :kind 'user :data (append (list :turnId (plist-get event :turnId)) data)))
      ("model.message"
       (lockstep--end-stream 'aside (plist-get data :reasoning))
       (lockstep--end-stream 'reply (plist-get data :text)))
      ("tool.requested" (lockstep--chat-add (cons 'tool (plist-get data :callId)) :kind 'tool :data data))
      ("tool.finished" (lockstep--chat-settle (cons 'tool (plist-get data :callId)) data))
      ("subagent.started"
       (when-let* ((node (gethash (cons 'tool (plist-get data :callId)) lockstep--nodes))
                   (open (lambda ()
                           (interactive)
                           (lockstep--turn-to (lockstep--session-server session) (plist-get data :sessionId)))))
         (cl-callf2 append `(:actions (("Open" . ,open))) (lockstep--block-data (ewoc-data node)))
         (lockstep--chat-redraw node)))
      ((or "draft.merged" "draft.caughtUp")
       (lockstep--chat-say (if (seq-empty-p (plist-get data :conflicts)) "info" "warning") (plist-get data :message)))
      ("draft.discarded" (lockstep--chat-say "info" "This draft was discarded."))
      ("notice"
       (when (lockstep--true-p (plist-get data :retry))
         (lockstep--end-stream 'aside nil)
         (lockstep--end-stream 'reply nil))
       (lockstep--chat-say (plist-get data :level) (plist-get data :message)))
      ("command.finished"
       (lockstep--chat-say "info" (format "Background command %s: %s %s" (plist-get data :handle)
                                          (plist-get data :outcome) (or (plist-get data :exitCode) ""))))
      ((and "network.decided" (guard (not (lockstep--true-p (plist-get data :allowed)))))
       (lockstep--chat-say "warning" (format "Blocked a connection to %s:%s."
                                             (plist-get data :host) (plist-get data :port))))
      ("context.compacted"
       (lockstep--chat-add nil :kind 'aside :data '(:title "Summary of the conversation so far")
                           :text (plist-get data :summary)))
      ("review.undone"
       (lockstep--chat-say (if (seq-empty-p (plist-get data :conflicts)) "info" "warning")
                           (lockstep--undo-summary
                            (if (equal (plist-get data :action) "redo") "Redid" "Undid") data)))
      ("turn.finished" (lockstep--show-turn-end session event))
      ("interrupted" (lockstep--settle-all t)))))

(defmacro lockstep--with-chat (server &rest body)
  "Run BODY in the chat buffer of SERVER, if it has one."
  (declare (indent 1) (debug t))
  (macroexp-let2 nil chat `(lockstep--find-buffer ,server 'lockstep-chat-mode)
    `(when ,chat (with-current-buffer ,chat ,@body))))

(defun lockstep--chat-follow-event (session event)
  "Show EVENT in the chat of SESSION."
  (lockstep--with-chat (lockstep--session-server session) (lockstep--show-event session event)))

(defun lockstep--chat-follow-notice (server level text)
  "Show TEXT, a notice of LEVEL, in the chat of SERVER."
  (lockstep--with-chat server (lockstep--chat-say level text)))

(defun lockstep--chat-follow-switch (server)
  "Empty the chat of SERVER for another session."
  (lockstep--with-chat server (lockstep--chat-clear)))

(add-hook 'lockstep--event-functions #'lockstep--chat-follow-event)
(add-hook 'lockstep--notice-functions #'lockstep--chat-follow-notice)
(add-hook 'lockstep--switch-functions #'lockstep--chat-follow-switch)

;;;; Commands

(defun lockstep--show-chat (server)
  "Display the chat of SERVER, and return its window."
  (let* ((new (not (lockstep--find-buffer server 'lockstep-chat-mode)))
         (window (display-buffer (lockstep--buffer server "chat" #'lockstep-chat-mode)
                                 (default-value 'lockstep-chat-display-action)))
         (session (lockstep--server-session server)))
    ;; The old buffer was killed, so the history is needed again.
    (when (and new session)
      (lockstep--switch-session server (lockstep--session-id session)))
    window))

(defun lockstep-chat-toggle (&optional event)
  "Fold or unfold the block at point, or the one under the mouse EVENT."
  (interactive (list last-nonmenu-event) lockstep-chat-mode)
  (when (mouse-event-p event) (posn-set-point (event-end event)))
  (when-let* ((node (ewoc-locate lockstep--ewoc)))
    (cl-callf not (lockstep--block-open (ewoc-data node)))
    (ewoc-goto-node lockstep--ewoc node)
    (lockstep--chat-redraw node)))

(defun lockstep-chat-copy-code ()
  "Copy the block of code at point, or else the last one before it."
  (interactive nil lockstep-chat-mode)
  (let ((end (if (get-text-property (point) 'lockstep-code)
                 (next-single-property-change (point) 'lockstep-code nil (point-max))
               (previous-single-property-change (min (point-max) (1+ (point))) 'lockstep-code))))
    (unless end (user-error "There is no block of code here"))
    (let ((start (previous-single-property-change end 'lockstep-code nil (point-min))))
      (kill-new (buffer-substring-no-properties start end))
      (message "Copied %d line(s)" (count-lines start end)))))

(defun lockstep-chat-next ()
  "Move to the next block, or to the end, where the chat follows new text."
  (interactive nil lockstep-chat-mode)
  (let* ((node (ewoc-locate lockstep--ewoc))
         (next (and node (if (< (point) (ewoc-location node)) node (ewoc-next lockstep--ewoc node)))))
    (goto-char (if next (ewoc-location next) (point-max)))))

(defun lockstep-chat-previous ()
  "Move to the start of this block, or of the one before."
  (interactive nil lockstep-chat-mode)
  (when-let* ((node (ewoc-locate lockstep--ewoc (max (point-min) (1- (point))))))
    (goto-char (ewoc-location node))))

(provide 'lockstep-chat)
;;; lockstep-chat.el ends here
