package ui

import (
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Cache-Control":                "no-store",
}

// guard lets a request through only if it has the token, names a loopback host, and
// comes from one of our own pages or from no page at all.
func guard(token string, next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	isToken := func(text string) bool { return subtle.ConstantTimeCompare([]byte(text), []byte(token)) == 1 }

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range safetyHeaders {
			w.Header().Set(name, value)
		}
		// Any port is allowed, since a tunnel may change it. Any other host name is refused,
		// which stops a site that makes its own name resolve to 127.0.0.1 (DNS rebinding).
		host := url.URL{Host: r.Host}
		if !isLoopback(host.Hostname()) {
			http.Error(w, "This is not a loopback address. Open the URL that `drover ui` printed.", http.StatusForbidden)
			return
		}
		if fromAnotherOrigin(r) {
			http.Error(w, "Other sites may not use or link to these pages. Paste the URL into the address bar.", http.StatusForbidden)
			return
		}

		// Cookies ignore ports, so two launches would otherwise overwrite each other's.
		cookie, query := "drover-ui-"+host.Port(), r.URL.Query()
		if isToken(query.Get("token")) {
			http.SetCookie(w, &http.Cookie{Name: cookie, Value: token, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
		} else if !slices.ContainsFunc(r.CookiesNamed(cookie), func(c *http.Cookie) bool { return isToken(c.Value) }) {
			http.Error(w, "Open the URL that `drover ui` printed. Each launch has a new token.", http.StatusUnauthorized)
			return
		}

		// Redirect a browser to the URL without the token, which is safe to bookmark. Other
		// clients are not redirected, since they may keep no cookies.
		if query.Has("token") && r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" {
			query.Del("token")
			http.Redirect(w, r, withQuery("/"+strings.TrimLeft(r.URL.EscapedPath(), "/"), query), http.StatusSeeOther)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// fromAnotherOrigin reports whether another origin sent a request. Unlike
// CrossOriginProtection it also covers reads, because browsers send our cookie with requests
// from a page on any other port of this machine.
func fromAnotherOrigin(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	return site != "" && site != "none" && site != "same-origin" || origin != "" && origin != "http://"+r.Host
}
