;;; lockstep-language.el --- Lend the agent your language servers  -*- lexical-binding: t; -*-

;; SPDX-License-Identifier: Apache-2.0

;;; Commentary:

;; Answers the server's questions about symbols from the language servers
;; that Eglot or lsp-mode already runs.  A closed file is shown to a
;; language server without visiting it, since its major mode and hooks
;; would run outside the sandbox on text that the agent may have written.

;;; Code:

(require 'lockstep-edit)
(require 'lockstep-lsp)

(defconst lockstep--language-patience 30
  "For how many seconds a language server's answer is awaited.")

(defconst lockstep--symbol-kinds
  ["file" "module" "namespace" "package" "class" "method" "property" "field" "constructor" "enum"
   "interface" "function" "variable" "constant" "string" "number" "boolean" "array" "object" "key"
   "null" "enum member" "struct" "event" "operator" "type parameter"]
  "The names of LSP's kinds of symbol, which count from 1.")

(defvar lockstep--lent (make-hash-table :test #'equal)
  "How many requests need each closed file to be open, by its name.")

;;;; Which language server

(defun lockstep--served-buffers (server)
  "Return the buffers of the project of SERVER that have a language server.
A Tramp project lends none: reading its closed files would hold up typing."
  (unless (lockstep--tramp-host server)
    (seq-filter (lambda (buffer)
                  (and (buffer-live-p buffer) (with-current-buffer buffer (lockstep--language-server))))
                (mapcar #'lockstep--document-buffer (lockstep--open-documents server)))))

(defun lockstep--report-language-servers (server)
  "Tell SERVER whether its project has a language server, if that has changed."
  (let ((available (and (lockstep--ready-p server) (lockstep--served-buffers server) t)))
    (unless (eq available (cl-shiftf (lockstep--server-language-servers server) available))
      (lockstep--notify server :editor/languageServers (list :available (or available :json-false))))))

(defun lockstep--report-language-servers-soon ()
  "Tell every server about the language servers, once this buffer is set up."
  (when lockstep--servers
    (run-at-time 0 nil (lambda ()
                         (lockstep--sync-all)
                         (mapc #'lockstep--report-language-servers lockstep--servers)))))

(add-hook 'lockstep--state-functions #'lockstep--report-language-servers)
(add-hook 'lockstep--before-request-functions #'lockstep--report-language-servers 50)
(add-hook 'eglot-managed-mode-hook #'lockstep--report-language-servers-soon)
(add-hook 'lsp-managed-mode-hook #'lockstep--report-language-servers-soon)

(defun lockstep--languages (mode)
  "Return LSP's names for the languages that the major MODE may be for."
  (pcase (replace-regexp-in-string "\\(?:-ts\\)?-mode\\'" "" (format "%s" mode))
    ("c-or-c++" '("cpp" "c")) ("c++" '("cpp")) ("js" '("javascript")) ("sh" '("shellscript"))
    (name (list name))))

(defun lockstep--serving (server file)
  "Return (BUFFER . LANGUAGE): a buffer of SERVER whose language server knows FILE.
LANGUAGE is nil if that buffer visits FILE."
  (let ((buffers (lockstep--served-buffers server))
        (wanted (lockstep--languages (assoc-default file auto-mode-alist #'string-match-p))))
    (or (when-let* ((own (car (memq (find-buffer-visiting file) buffers)))) (list own))
        (seq-some (lambda (buffer)
                    (with-current-buffer buffer
                      (when-let* ((language
                                   (car (if (equal (file-name-extension file) (file-name-extension buffer-file-name))
                                            (lockstep--languages major-mode)
                                          (seq-intersection
                                           wanted (seq-mapcat #'lockstep--languages (lockstep--lsp-modes)))))))
                        (cons buffer language))))
                  buffers)
        (error "No language server is running for %s" (file-name-nondirectory file)))))

;;;; Positions

(defun lockstep--current-text (file)
  "Return the text of FILE: its buffer's, or else what is on disk, if readable."
  (if-let* ((buffer (find-buffer-visiting file)))
      (with-current-buffer buffer
        (save-restriction (widen) (buffer-substring-no-properties (point-min) (point-max))))
    (when (and (file-regular-p file) (file-readable-p file)
               (<= (file-attribute-size (file-attributes (file-truename file))) lockstep--largest-document))
      (with-temp-buffer
        (let ((file-name-handler-alist nil)) (insert-file-contents file))
        (buffer-string)))))

(defun lockstep--current-lines (file)
  "Return the lines of FILE, saved or not, as a vector."
  (vconcat (split-string (or (lockstep--current-text file) "") "\n")))

(defun lockstep--recount (position lines from to)
  "Return POSITION in LINES, whose column is in the encoding FROM, in TO."
  (let ((line (plist-get position :line))
        (left (plist-get position :character))
        (column 0)
        (units (lambda (char encoding)
                 (pcase encoding ("utf-8" (string-bytes (string char))) ("utf-16" (if (> char #xffff) 2 1)) (_ 1)))))
    (cl-loop for char across (if (< -1 line (length lines)) (aref lines line) "")
             while (> left 0)
             do (cl-decf left (funcall units char from)) (cl-incf column (funcall units char to)))
    (list :line line :character (+ column (max 0 left)))))

(defun lockstep--placer ()
  "Return a function from a URI and range to Lockstep's (:uri URI :range RANGE).
Those are from this buffer's language server.  It gives nil for no file."
  (let ((encoding (lockstep--lsp-encoding))
        (files (make-hash-table :test #'equal)))
    (lambda (uri range)
      (when-let* ((file (and range (lockstep--file uri)))
                  (known (or (gethash file files)
                             (let ((buffer (find-buffer-visiting file)))
                               (puthash file (cons (lockstep--uri (if buffer (buffer-file-name buffer) file))
                                                   (lockstep--current-lines file))
                                        files))))
                  (lines (cdr known)))
        (list :uri (car known)
              :range (list :start (lockstep--recount (plist-get range :start) lines encoding "utf-32")
                           :end (lockstep--recount (plist-get range :end) lines encoding "utf-32")))))))

;;;; Asking

(defun lockstep--lend (file language)
  "Open FILE, in LANGUAGE, in this buffer's language server.
Return a function that closes it."
  (let ((notify (lockstep--lsp-notifier))
        (uri (lockstep--uri (file-truename file)))
        (text (or (lockstep--current-text file) (error "%s cannot be read, or is too large" file))))
    (when (= 1 (cl-incf (gethash file lockstep--lent 0)))
      (funcall notify :textDocument/didOpen
               `(:textDocument (:uri ,uri :languageId ,language :version 0 :text ,(lockstep--unicode text)))))
    (lambda ()
      (when (zerop (cl-decf (gethash file lockstep--lent)))
        (remhash file lockstep--lent)
        ;; The user may have visited it meanwhile.
        (unless (when-let* ((buffer (find-buffer-visiting file)))
                  (with-current-buffer buffer (lockstep--language-server)))
          (ignore-errors (funcall notify :textDocument/didClose `(:textDocument (:uri ,uri)))))))))

(defun lockstep--ask-language-server (method params convert &optional clean-up)
  "Send this buffer's language server METHOD with PARAMS, and call CLEAN-UP after.
Return a function that gives nil until there is an outcome, and then
\(result . VALUE) or (error . MESSAGE).  CONVERT makes that VALUE from
the result and a function of `lockstep--placer'."
  (let* ((place (lockstep--placer))
         outcome timer
         (end (lambda (kind value)
                (unless outcome
                  (setq outcome (cons kind value))
                  (cancel-timer timer)
                  (when clean-up (funcall clean-up)))))
         (fail (lambda (why) (funcall end 'error (format "The language server says: %s" why)))))
    (setq timer (run-at-time lockstep--language-patience nil end 'error "The language server did not answer"))
    (condition-case problem
        (lockstep--lsp-request method params
                               (lambda (result)
                                 (condition-case problem
                                     (funcall end 'result (lockstep--unattended (funcall convert result place)))
                                   (error (funcall end 'error (error-message-string problem)))))
                               fail)
      (error (funcall fail (error-message-string problem))))
    (lambda () outcome)))

(defun lockstep--ask-about-file (server params method more convert)
  "Ask METHOD about the file and any position in PARAMS from SERVER.
MORE is further params.  CONVERT and the result are as for
`lockstep--ask-language-server'."
  (pcase-let* ((file (or (lockstep--file (plist-get params :uri)) (error "That is not a local file")))
               (`(,buffer . ,language) (lockstep--serving server file)))
    (with-current-buffer buffer
      (lockstep--ask-language-server
       method `(:textDocument (:uri ,(lockstep--uri (file-truename file)))
                ,@(when-let* ((position (plist-get params :position)))
                    (list :position (lockstep--recount position (lockstep--current-lines file)
                                                       "utf-32" (lockstep--lsp-encoding))))
                ,@more)
       convert (and language (lockstep--lend file language))))))

(defun lockstep--gather (key questions)
  "Answer with the results of QUESTIONS under KEY, once each has its outcome."
  (let* ((outcomes (mapcar #'funcall questions))
         (results (seq-filter (lambda (outcome) (eq (car outcome) 'result)) outcomes)))
    (cond ((memq nil outcomes) (lockstep--later (lambda () (lockstep--gather key questions))))
          (results (list key (apply #'vconcat (mapcar #'cdr results))))
          (t (error "%s" (lockstep--unicode (cdar outcomes)))))))

(defun lockstep--answer-from-language-servers (server key ask)
  "Answer SERVER under KEY, from the questions made by the function ASK."
  (condition-case problem
      (lockstep--unattended
        (lockstep--sync server)
        (dolist (buffer (or (lockstep--served-buffers server) (error "No language server is running")))
          (with-current-buffer buffer (lockstep--lsp-flush)))
        (lockstep--gather key (funcall ask)))
    (error (jsonrpc-error :code -32803 :message (lockstep--unicode (error-message-string problem))))))

;;;; The requests

(defun lockstep--locations (result place)
  "Return the locations in RESULT, each put through PLACE."
  (delq nil (mapcar (lambda (location)
                      (funcall place (or (plist-get location :uri) (plist-get location :targetUri))
                               (or (plist-get location :range) (plist-get location :targetSelectionRange))))
                    (if (consp result) (list result) result))))

(cl-defmethod lockstep--on-request (server (_method (eql 'editor/definition)) params)
  "Tell SERVER where the symbol in PARAMS is defined."
  (lockstep--answer-from-language-servers
   server :locations
   (lambda () (list (lockstep--ask-about-file server params :textDocument/definition nil #'lockstep--locations)))))

(cl-defmethod lockstep--on-request (server (_method (eql 'editor/references)) params)
  "Tell SERVER where the symbol in PARAMS is used."
  (lockstep--answer-from-language-servers
   server :locations
   (lambda () (list (lockstep--ask-about-file server params :textDocument/references
                                              '(:context (:includeDeclaration t)) #'lockstep--locations)))))

(defun lockstep--symbols (symbols place &optional uri container)
  "Return SYMBOLS and all within them, each put through PLACE.
Those of a document are in URI, and within the symbol named CONTAINER."
  (seq-mapcat
   (pcase-lambda ((map :name :kind :location :range (:containerName own) :children))
     (when-let* ((where (funcall place (or (plist-get location :uri) uri) (or (plist-get location :range) range))))
       (cons (append (lockstep--present
                      :name name :container (car (remove "" (list (or own container))))
                      :kind (and (integerp kind) (<= 1 kind 26) (aref lockstep--symbol-kinds (1- kind))))
                     where)
             (lockstep--symbols children place uri name))))
   symbols))

(cl-defmethod lockstep--on-request (server (_method (eql 'editor/symbols)) params)
  "Tell SERVER the symbols of the file in PARAMS, or those that match its query."
  (lockstep--answer-from-language-servers
   server :symbols
   (lambda ()
     (if-let* ((uri (plist-get params :uri)))
         (list (lockstep--ask-about-file server params :textDocument/documentSymbol nil
                                         (lambda (result place) (lockstep--symbols result place uri))))
       (mapcar (lambda (group)
                 (with-current-buffer (cadr group)
                   (lockstep--ask-language-server :workspace/symbol (list :query (or (plist-get params :query) ""))
                                                  #'lockstep--symbols)))
               (let (groups)
                 (dolist (buffer (lockstep--served-buffers server) groups)
                   (let ((one (with-current-buffer buffer (lockstep--language-server))))
                     (unless (assq one groups) (push (list one buffer) groups))))))))))

(defun lockstep--versions (server)
  "Return (URI . VERSION) for each document of SERVER."
  (lockstep--sync server)
  (mapcar (lambda (document) (cons (lockstep--document-uri document) (lockstep--document-version document)))
          (lockstep--open-documents server)))

(defun lockstep--rename-changes (edit place versions)
  "Return each file's part of the workspace EDIT, put through PLACE, at VERSIONS."
  (cl-loop for (uri . edits)
           in (if (plist-get edit :documentChanges)
                  (mapcar (lambda (change)
                            (when (plist-get change :kind)
                              (error "This rename would also create, move or delete files"))
                            (cons (map-nested-elt change '(:textDocument :uri)) (plist-get change :edits)))
                          (plist-get edit :documentChanges))
                (cl-loop for (key edits) on (plist-get edit :changes) by #'cddr
                         collect (cons (substring (symbol-name key) 1) edits)))
           for places = (mapcar (lambda (edit)
                                  (or (funcall place uri (plist-get edit :range))
                                      (error "This rename would change %s, which is not a local file" uri)))
                                edits)
           for own = (plist-get (car places) :uri)
           when places
           collect (lockstep--present
                    :uri own :version (cdr (assoc own versions))
                    :edits (vconcat (seq-mapn (lambda (where edit)
                                                (list :range (plist-get where :range)
                                                      :newText (plist-get edit :newText)))
                                              places edits)))))

(cl-defmethod lockstep--on-request (server (_method (eql 'editor/rename)) params)
  "Give SERVER the edits that rename the symbol in PARAMS, and apply none."
  (lockstep--answer-from-language-servers
   server :changes
   (lambda ()
     (let* ((versions (lockstep--versions server))
            (question (lockstep--ask-about-file
                       server params :textDocument/rename (list :newName (plist-get params :newName))
                       (lambda (edit place) (lockstep--rename-changes edit place versions)))))
       (list (lambda ()
               (when-let* ((outcome (funcall question)))
                 (if (seq-difference (lockstep--versions server) versions)
                     '(error . "A buffer changed while the language server worked; try again")
                   outcome))))))))

(provide 'lockstep-language)
;;; lockstep-language.el ends here
