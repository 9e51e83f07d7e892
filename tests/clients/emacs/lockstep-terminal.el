;;; lockstep-terminal.el --- Let a test drive an interactive Emacs  -*- lexical-binding: t; -*-

;;; Commentary:

;; Evaluates forms from a socket while Emacs waits for a key, so that a
;; test can look, or have the agent edit, in the middle of a command.

;;; Code:

(require 'lockstep-driver)

(defun lockstep-terminal-press (keys)
  "Have the command loop read KEYS, a key sequence."
  ;; With t, a key counts as newly typed.
  (cl-callf append unread-command-events (mapcar (lambda (key) (cons t key)) keys)))

(defun lockstep-terminal-send (process reply)
  "Send REPLY to PROCESS once Emacs has read every key, and waits for more."
  (if (or unread-command-events unread-post-input-method-events unread-input-method-events)
      (run-at-time 0.001 nil #'lockstep-terminal-send process reply)
    (process-send-string process reply)))

(defun lockstep-terminal-serve (address)
  "Evaluate forms from the socket at ADDRESS, and exit when it closes."
  (lockstep-driver-set-up)
  (setq ring-bell-function #'ignore)
  (let ((line ""))
    (make-network-process
     :name "test" :family 'local :service address :coding 'binary :noquery t
     :sentinel (lambda (&rest _) (kill-emacs 0))
     :filter (lambda (process piece)
               (setq line (concat line piece))
               (when (string-suffix-p "\n" line)
                 (lockstep-terminal-send
                  process (save-current-buffer (lockstep-driver-reply (cl-shiftf line "")))))))))

;;;; An agent that edits in the background

(defvar lockstep-terminal-result nil
  "The result of the last patch, or nil while it is under way.")

(defvar lockstep-terminal-refusals 0
  "How often a change was told to wait.")

(defvar lockstep-terminal-waited nil
  "If non-nil, the seconds that every change counts as having waited.
A test that sets this does not depend on the speed of the machine.")

(define-advice lockstep--busy (:around (busy targets waited) count)
  (let ((reason (funcall busy targets (or lockstep-terminal-waited waited))))
    (when reason (cl-incf lockstep-terminal-refusals))
    reason))

(defun lockstep-terminal-patch (path edits)
  "Begin to make EDITS to PATH, reading it again whenever they go stale."
  (setq lockstep-terminal-result nil)
  (let* ((server (car lockstep--servers))
         (call (lambda (name arguments then)
                 (lockstep--request server :tool/call
                                    (lockstep--session-params (lockstep--server-session server)
                                                              :name name :arguments arguments)
                                    then))))
    (funcall call "read_file" (list :path path)
             (lambda (file)
               (funcall call "apply_patch"
                        `(:files [(:path ,path :digest ,(plist-get file :digest) :edits ,edits)])
                        (lambda (result)
                          (if (equal (map-nested-elt result '(:error :code)) "stale")
                              (lockstep-terminal-patch path edits)
                            (setq lockstep-terminal-result result))))))))

(defun lockstep-terminal-open (file text line)
  "Visit FILE afresh with TEXT in it, at LINE."
  (when-let* ((old (get-file-buffer file)))
    (with-current-buffer old (set-buffer-modified-p nil))
    (kill-buffer old))
  (with-temp-file file (insert text))
  (find-file file)
  (delete-other-windows)
  (forward-line line)
  (setq kill-ring (list "killed")
        kill-ring-yank-pointer kill-ring
        last-command nil)
  (lockstep--ensure-session (lockstep--current-server)))

(provide 'lockstep-terminal)
;;; lockstep-terminal.el ends here
