// Package mydial turns the URL of a MySQL store into the driver's settings.
package mydial

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/lockstep-tx/lockstep/internal/dial/sqlurl"
)

// Form is that of its URLs.
var Form = sqlurl.Form{Server: "MySQL", Schemes: []string{"mysql", "mariadb"}, Options: []string{"tls", "ca", "cert", "key"}}

// Configure returns the settings for a URL. A connection takes several statements at once.
func Configure(u sqlurl.URL) (*mysql.Config, error) {
	if strings.Contains(u.Hosts, ",") {
		return nil, errors.New("the MySQL URL names several hosts: give only the primary")
	}
	host, port, err := net.SplitHostPort(u.Hosts)
	if err != nil {
		host, port = strings.Trim(u.Hosts, "[]"), "3306"
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd, config.DBName = "tcp", net.JoinHostPort(host, port), u.User, u.Password, u.Database
	config.MultiStatements, config.Logger = true, &mysql.NopLogger{}
	config.MaxAllowedPacket = 1 << 30 // a connection keeps to the server's own limit
	if config.TLS, err = secure(host, u.Options); err != nil {
		return nil, err
	}
	return config, config.Apply(mysql.TinyInt1IsBool(false))
}

func secure(host string, options map[string]string) (*tls.Config, error) {
	given, set := options["tls"]
	on, err := strconv.ParseBool(given)
	switch ca, cert, key := options["ca"], options["cert"], options["key"]; {
	case set && err != nil:
		return nil, errors.New("the option tls is true or false")
	case !on && ca+cert+key != "":
		return nil, errors.New("the options ca, cert and key need tls=true")
	case (cert == "") != (key == ""):
		return nil, errors.New("the options cert and key go together: give both")
	case !on:
		return nil, nil
	}
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if file := options["ca"]; file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("the option ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the option ca: %s holds no PEM certificate", file)
		}
	}
	if options["cert"] != "" {
		pair, err := tls.LoadX509KeyPair(options["cert"], options["key"])
		if err != nil {
			return nil, fmt.Errorf("the options cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
