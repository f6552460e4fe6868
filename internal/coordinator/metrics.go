package coordinator

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics counts what a node does as the leader.
type Metrics struct {
	groups *prometheus.HistogramVec
}

// NewMetrics registers a node's metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	return &Metrics{groups: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "lockstep_group_size",
		Help:    "Decisions that shared one log entry, or items that shared one call to a store.",
		Buckets: prometheus.ExponentialBuckets(1, 2, 12),
	}, []string{"phase"})}
}

// Entry counts a log entry by the decisions in it, if it has any.
func (m *Metrics) Entry(decisions int) {
	if decisions > 0 {
		m.group("decide").Observe(float64(decisions))
	}
}

func (m *Metrics) group(phase string) prometheus.Observer { return m.groups.WithLabelValues(phase) }
