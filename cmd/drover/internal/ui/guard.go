package ui

import (
	"net"
	"net/http"
	"net/url"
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

// guard lets a request through only if it names a loopback host, and comes from one of our own
// pages or from no page at all.
func guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range safetyHeaders {
			w.Header().Set(name, value)
		}
		// Any port is allowed, since a tunnel may change it. Any other host name is refused,
		// which stops a site that makes its own name resolve to 127.0.0.1 (DNS rebinding).
		switch host := (url.URL{Host: r.Host}); {
		case !isLoopback(host.Hostname()):
			http.Error(w, "This is not a loopback address. Open the URL that `drover ui` printed.", http.StatusForbidden)
		case fromAnotherOrigin(r):
			http.Error(w, "Other sites may not use or link to these pages. Paste the URL into the address bar.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// fromAnotherOrigin reports whether another origin sent a request. Unlike
// CrossOriginProtection it also covers reads, because a browser that has signed in adds the
// token to every request to us, whichever page makes it.
func fromAnotherOrigin(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	return site != "" && site != "none" && site != "same-origin" || origin != "" && origin != "http://"+r.Host
}
