package rule

import (
	"crypto/x509"
	"strings"
	"time"
)

// NearItsEnd is true in the last tenth of a certificate's life, but for two weeks at most.
// Issuers renew well before then, so a short-lived certificate that is being rotated never counts.
func NearItsEnd(c *x509.Certificate, now time.Time) bool {
	left := c.NotAfter.Sub(now)
	return left > 0 && left < min(c.NotAfter.Sub(c.NotBefore)/10, 14*24*time.Hour)
}

// ForOneSession is true for a client certificate that lasts a week or less. A login makes such a certificate, and nothing renews it.
func ForOneSession(c *x509.Certificate) bool { return c.NotAfter.Sub(c.NotBefore) <= 7*24*time.Hour }

// ParseEndDate reads what openssl x509 -enddate prints.
func ParseEndDate(output string) (time.Time, error) {
	return time.Parse("notAfter=Jan _2 15:04:05 2006 MST", strings.TrimSpace(output))
}
