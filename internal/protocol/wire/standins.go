package wire

// Adoption says how the platform takes a site's objects.
type Adoption struct {
	// Inert makes every container a stand-in, whatever its image, so that nothing in the objects runs.
	Inert bool
}

// Completeness says what may still come, and so when a missing backend gets a stand-in.
type Completeness int

// A site's set-up goes through these in order.
const (
	// MoreSteps leaves every missing backend to a later step.
	MoreSteps Completeness = iota
	// ScenarioFollows supplies missing backends. The scenario may replace those, so their admission webhooks stay suspended.
	ScenarioFollows
	// Complete leaves no webhook suspended.
	Complete
)

// Suspension names a match condition that is false. It keeps the API server from calling a webhook whose stand-in is not up yet, since
// that may refuse the very pods and Secrets that it needs. Unlike failurePolicy Ignore, it leaves no failed calls in the API server's
// metrics. The platform adds it to the site's webhooks where it is needed, and removes it from them once it is not.
const Suspension = "relapse-stand-in-starting"

// Silence is a webhook or an APIService of the site that does not answer.
type Silence struct {
	Object, Why string
	// Namespace and Selector find the pods that should answer. Selector is empty if it has none.
	Namespace string
	Selector  map[string]string
}

// ObjectName names an object in Kubernetes.
type ObjectName struct{ Kind, Namespace, Name string }

// The operations with which the judge tells the platform which objects are a site's.
const (
	// OpenSite takes all that is created until CloseSite as the site's. Its first call also takes all that is there.
	OpenSite Op[Adoption, None] = "site.open"
	// CheckSite makes the stand-ins that are due, and lists what does not answer yet.
	CheckSite Op[Completeness, []Silence] = "site.check"
	// CloseSite returns the API groups that only the site defines, and whose controllers may therefore be stand-ins.
	CloseSite Op[None, []string] = "site.close"
	// MakeWay is told what is about to be applied. It removes a stand-in of that name and, between CloseSite and OpenSite,
	// a workload, Service, webhook configuration or APIService of the site.
	// It returns true if the site is about to apply one object, and the scenario has a webhook or an APIService of that name.
	MakeWay Op[[]ObjectName, bool] = "site.make-way"
	// ListLimits adds sentences to what the report lists as not modelled. They excuse nothing.
	ListLimits Op[[]string, None] = "site.list-limits"
)
