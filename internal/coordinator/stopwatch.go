package coordinator

import (
	"errors"
	"log/slog"
	"time"

	"github.com/lockstep-tx/lockstep/internal/txid"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

// phase is a stretch of the commit path.
type phase int

const (
	phaseEvaluate phase = iota
	phaseStage
	phaseDecide
	phasePromote
)

var phaseNames = [...]string{phaseEvaluate: "evaluate", phaseStage: "stage", phaseDecide: "decide", phasePromote: "promote"}

// result is an outcome as metrics, logs and spans name it.
type result string

const (
	resultCommitted result = "committed"
	resultAborted   result = "aborted"
	resultDuplicate result = "duplicate" // its id or its key was known, so it did nothing
	resultExpired   result = "expired"
	resultUnknown   result = "unknown" // the epoch ended first
)

// stopwatch follows one transaction down the commit path, for the metrics and the
// debug log. It gives reasons and never messages, which may quote users' rows.
type stopwatch struct {
	leader        *Leader
	id            txid.ID
	began, lapped time.Time
	result        result
	reason        pb.Reason
}

func (l *Leader) startWatch(id txid.ID) stopwatch {
	now := time.Now()
	return stopwatch{leader: l, id: id, began: now, lapped: now}
}

// lap ends a phase, and starts the next.
func (s *stopwatch) lap(p phase) {
	now := time.Now()
	s.leader.config.Metrics.phases[p].Observe(now.Sub(s.lapped).Seconds())
	s.lapped = now
}

// decided ends the phase of that name, and counts the outcome. The verdict is empty if the epoch has ended.
func (s *stopwatch) decided(verdict txlog.Verdict, failure error) {
	s.lap(phaseDecide)
	config := &s.leader.config
	switch state := verdict.State; {
	case state == txlog.Unseen:
		s.result = resultUnknown
	case state == txlog.Expired:
		s.result = resultExpired
	case state == txlog.Duplicate || errors.Is(failure, errAnswered):
		s.result = resultDuplicate
	case state == txlog.Aborted:
		s.result, s.reason = resultAborted, verdict.Reason
		config.Metrics.abort(s.reason)
	default:
		s.result = resultCommitted
	}
	config.Metrics.outcomes[s.result].Inc()

	if config.Logger.Enabled(s.leader.ctx, slog.LevelDebug) {
		logger := config.Logger.With("tx", s.id.String(), "outcome", string(s.result))
		if s.result == resultAborted {
			logger = logger.With("reason", reasonName(s.reason))
		}
		logger.Debug("transaction has its outcome", "seconds", s.lapped.Sub(s.began).Seconds())
	}
}

// stop times a commit, unless the epoch has cut it short.
func (s *stopwatch) stop() {
	if s.result == resultCommitted && s.leader.ctx.Err() == nil {
		s.leader.config.Metrics.commits.Observe(s.lapped.Sub(s.began).Seconds())
	}
}
