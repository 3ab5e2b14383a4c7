package ui

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"
)

// signInPath is in the root folder, because a browser sends a password unasked only to the folder
// in which it was first asked for, and below.
const signInPath = "/sign-in"

// A token is the secret of one launch of the UI.
//
// A script gives it as the parameter "token". A browser keeps it as a password for HTTP Basic
// authentication, which it sends to one scheme, host and port only. A cookie would go to every
// port of the host, and so to other users' servers. A browser signs in without asking its user:
//
//	GET /jobs?token=T                   303 to http://drover:T@HOST/sign-in?next=/jobs
//	GET /sign-in?next=/jobs             401, with a challenge
//	the same, with T from that URL      303 to http://HOST/jobs
type token string

func (t token) is(text string) bool { return subtle.ConstantTimeCompare([]byte(text), []byte(t)) == 1 }

// require lets through the requests that have the token, and signs browsers in.
func (t token) require(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		_, password, _ := r.BasicAuth()
		switch {
		case !t.is(password) && !t.is(query.Get("token")):
			// On any other page a challenge would hide this message behind a password dialog.
			if r.URL.Path == signInPath {
				w.Header().Set("WWW-Authenticate", `Basic realm="drover ui: the password is the token"`)
			}
			http.Error(w, "Open the URL that `drover ui` printed. Each launch has a new token.", http.StatusUnauthorized)

		case r.URL.Path == signInPath:
			// After a relative redirect, the browser's URL would keep the password.
			http.Redirect(w, r, "http://"+r.Host+"/"+strings.TrimLeft(query.Get("next"), "/"), http.StatusSeeOther)

		case query.Has("token") && r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate":
			query.Del("token")
			signIn := url.URL{
				Scheme: "http", User: url.UserPassword("drover", string(t)), Host: r.Host, Path: signInPath,
				RawQuery: url.Values{"next": {withQuery(r.URL.EscapedPath(), query)}}.Encode(),
			}
			http.Redirect(w, r, signIn.String(), http.StatusSeeOther)

		default:
			next.ServeHTTP(w, r)
		}
	})
}
