// Package etcd has the rules about etcd's members, and about the cluster as a whole.
package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const (
	showHealth = "etcdctl endpoint --cluster health"
	showStatus = "etcdctl endpoint status --cluster -w table"
)

type member struct {
	id   uint64
	name string
	// url is where this machine reaches the member, which may not be the address that the member advertises.
	url    string
	health error
}

func (m *member) has(words string) bool {
	return m.health != nil && strings.Contains(m.health.Error(), words)
}

func (m *member) object() plan.Object { return plan.Object{Kind: "EtcdMember", Name: m.name} }

// cluster is the voting members, with the leader last. Learners serve no linearizable read and count for no quorum.
type cluster struct {
	*access.Systems
	voters []*member
}

// having lists the members whose error has these words.
func (c *cluster) having(words string) []*member {
	return rule.Where(c.voters, func(m *member) bool { return m.has(words) })
}

func (c *cluster) affected() string {
	sick := rule.Where(c.voters, func(m *member) bool { return m.health != nil })
	return fmt.Sprintf("every new client of %d of the %d voting members, and whatever waits for them", len(sick), len(c.voters))
}

func objects(members []*member) (all []plan.Object) {
	for _, m := range members {
		all = append(all, m.object())
	}
	return all
}

// withCluster makes a rule's Detect.
func withCluster(diagnose func(*cluster, context.Context, *access.View) ([]plan.Diagnosis, error)) rule.Detect {
	return func(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
		c, err := inspect(v)
		if err != nil {
			return nil, err
		}
		return diagnose(c, ctx, v)
	}
}

// inspect asks each member for its health over a new connection. An old connection would still work.
var inspect = access.Shared(func(ctx context.Context, v *access.View) (*cluster, error) {
	answers, err := firstAnswers(v)
	if err != nil {
		return nil, err
	}
	voters, err := votersOf(answers)
	if err != nil {
		return nil, err
	}
	var all sync.WaitGroup
	for _, m := range voters {
		if m.health == nil {
			all.Go(func() { m.health = action.AwaitMember{URL: m.url}.Met(ctx, v.Systems) })
		}
	}
	all.Wait()
	return &cluster{v.Systems, voters}, nil
})

// votersOf takes the members from any endpoint that lists them. If every handshake fails, the endpoints stand for the members.
func votersOf(answers []answer) (voters []*member, err error) {
	i := slices.IndexFunc(answers, func(a answer) bool { return a.err == nil })
	if i >= 0 {
		return locate(answers[i], answers), nil
	}
	for _, a := range answers {
		m := &member{name: a.endpoint, url: a.endpoint, health: a.err}
		if !m.has(action.TLSAlert) && !m.has(expired) {
			return nil, fmt.Errorf("no endpoint answers; %s: %w", a.endpoint, a.err)
		}
		voters = append(voters, m)
	}
	return voters, nil
}

// locate prefers the target's endpoints to the advertised URLs. Under BOSH those are names in BOSH's own DNS, which a jump box
// or a tunnel cannot reach.
func locate(list answer, answers []answer) (voters []*member) {
	var unplaced []*member
	var leader []*member
	for _, listed := range list.members {
		m := &member{id: listed.ID, name: cmp.Or(listed.Name, fmt.Sprintf("%x", listed.ID))}
		i := slices.IndexFunc(answers, func(a answer) bool { return a.is(listed) })
		switch {
		case i >= 0:
			m.url = answers[i].endpoint
			if answers[i].status == nil {
				m.health = answers[i].err
			}
		case len(listed.ClientURLs) == 0:
			m.health = errors.New("it was added and has never started")
		default:
			m.url = listed.ClientURLs[0]
			unplaced = append(unplaced, m)
		}
		switch {
		case listed.IsLearner:
		case m.id == list.status.Leader:
			leader = append(leader, m)
		default:
			voters = append(voters, m)
		}
	}
	// An endpoint that fails cannot say which member it is. With one such endpoint and one member left over, they are the same.
	anonymous := rule.Where(answers, func(a answer) bool { return !slices.ContainsFunc(list.members, a.is) })
	if len(anonymous) == 1 && len(unplaced) == 1 {
		unplaced[0].url, unplaced[0].health = anonymous[0].endpoint, anonymous[0].err
	} else if len(unplaced) > 0 {
		for _, a := range anonymous {
			voters = append(voters, &member{name: a.endpoint, url: a.endpoint, health: a.err})
		}
	}
	// A restart of the leader comes last, so that there is at most one election.
	return append(voters, leader...)
}

// is reports whether the endpoint belongs to a member, by the id in its answer or else by its address.
func (a answer) is(m *pb.Member) bool {
	if a.status != nil {
		return a.status.Header.GetMemberId() == m.ID
	}
	isEndpoint := func(advertised string) bool { return etcdclient.Address(advertised) == etcdclient.Address(a.endpoint) }
	return slices.ContainsFunc(m.ClientURLs, isEndpoint)
}
