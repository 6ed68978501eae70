package vcenter

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/felixge/httpsnoop"
	"github.com/vmware/govmomi/cns"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// door stands in front of vcsim, whose own hooks cannot give a fault its message or see a call's outcome.
type door struct {
	*VCenter
	operator bool
}

// Calls on these change only the caller's own view.
var viewTypes = []string{
	"PropertyCollector", "PropertyFilter", "ViewManager", "ContainerView", "ListView", "SearchIndex",
	"TaskHistoryCollector", "EventHistoryCollector",
}

var readPrefixes = []string{
	"Retrieve", "Query", "Find", "Fetch", "Read", "List", "Has", "Check", "Search", "Current", "Get", "Acquire",
	"CreateCollector", "Login", "Logout", "SessionIsActive", "CloneSession", "CnsQuery",
}

func isWrite(m *simulator.Method) bool {
	return !slices.Contains(viewTypes, m.This.Type) &&
		!slices.ContainsFunc(readPrefixes, func(prefix string) bool { return strings.HasPrefix(m.Name, prefix) })
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !d.Running():
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	case r.URL.Path == vim25.Path+"/vimServiceVersions.xml":
		d.model.Service.ServiceVersions(w, r)
	case r.URL.Path == vim25.Path+"/vsanServiceVersions.xml":
		d.model.Service.ServiceVersionsVsan(w, r)
	case r.URL.Path == vim25.Path || r.URL.Path == cns.Path:
		d.call(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (d *door) call(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 4<<20))
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	method, err := simulator.UnmarshalBody(types.TypeFunc(), body)
	if err != nil {
		fault(w, "InvalidRequest", "", "The request could not be read.")
		return
	}
	login, byPassword := method.Body.(*types.Login)
	switch known := d.knowsSession(r); {
	case strings.HasPrefix(method.Name, "Login") && (!byPassword || !d.accounts.admit(login.UserName, login.Password, time.Now())):
		// vcsim would accept any token or certificate.
		fault(w, "InvalidLogin", "", "Cannot complete login due to an incorrect user name or password.")
	case !known && isWrite(method):
		fault(w, "NotAuthenticated", "", "The session is not authenticated.")
	case isWrite(method):
		d.write(w, r, method)
	default:
		if !known {
			r.Header.Del("Cookie")
		}
		d.model.Service.ServeSDK(&loginWatcher{w, d.VCenter}, r)
	}
}

func (d *door) write(w http.ResponseWriter, r *http.Request, method *simulator.Method) {
	rec := d.describeCall(method)
	if d.operator && !d.permitted(method.This) {
		rec.Denied = true
		d.record(rec)
		fault(w, "NoPermission", "", "Permission to perform this operation was denied.")
		return
	}
	// CNS takes its slot inside its own task, and unregistering needs none.
	if r.URL.Path == vim25.Path && strings.HasSuffix(method.Name, "_Task") {
		slot, ok := d.queue.take()
		if !ok {
			fault(w, "SystemError", "<reason>"+overloaded+"</reason>", "A general system error occurred: "+overloaded)
			return
		}
		if vm, isVM := d.describe(method.This); isVM && !vm.Accessible {
			slot.abandon()
			fault(w, "InvalidState", "", invalidState)
			return
		}
		defer slot.release()
	}
	// The record is on file before the caller hears the answer, which stays in the server's buffer.
	if httpsnoop.CaptureMetrics(http.HandlerFunc(d.model.Service.ServeSDK), w, r).Code != http.StatusOK {
		return
	}
	d.trackGrants(method)
	if d.operator {
		d.log.Printf("operator: %s", rec.Summary)
		d.record(rec)
	}
}

func (v *VCenter) describeCall(method *simulator.Method) record.Record {
	subject := method.This
	switch body := method.Body.(type) {
	case *types.SetEntityPermissions:
		subject = body.Entity
	case *types.RemoveEntityPermission:
		subject = body.Entity
	case *cnstypes.CnsAttachVolume:
		for _, spec := range body.AttachSpecs {
			subject = spec.Vm
		}
	case *cnstypes.CnsDetachVolume:
		for _, spec := range body.DetachSpecs {
			subject = spec.Vm
		}
	}
	rec := record.Record{System: record.VCenter, Verb: method.Name, Resource: subject.Type, Name: v.nameOf(subject)}
	if method.This.Type == "AuthorizationManager" {
		rec.Resource = "Permission"
	}
	rec.Summary = rec.Verb + " " + rec.Name
	return rec
}

func (v *VCenter) nameOf(ref types.ManagedObjectReference) string {
	name := ref.Value
	if entity, ok := v.model.Map().Get(ref).(mo.Entity); ok {
		v.context().WithLock(entity, func() { name = entity.Entity().Name })
	}
	return name
}

func (v *VCenter) knowsSession(r *http.Request) bool {
	cookie, err := r.Cookie(soap.SessionCookieName)
	v.mu.Lock()
	defer v.mu.Unlock()
	return err == nil && v.sessions[cookie.Value]
}

// loginWatcher notes a new session before its owner can use it.
type loginWatcher struct {
	http.ResponseWriter
	vcenter *VCenter
}

func (w *loginWatcher) WriteHeader(code int) {
	if cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie")); err == nil {
		w.vcenter.mu.Lock()
		w.vcenter.sessions[cookie.Value] = true
		w.vcenter.mu.Unlock()
	}
	w.ResponseWriter.WriteHeader(code)
}

const invalidState = "The operation is not allowed in the current state."

// fault takes only constants, so nothing needs escaping.
func fault(w http.ResponseWriter, kind, detail, message string) {
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	w.WriteHeader(http.StatusInternalServerError)
	fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?>
<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<soapenv:Body><soapenv:Fault><faultcode>ServerFaultCode</faultcode><faultstring>%[3]s</faultstring>
<detail><%[1]sFault xmlns="urn:vim25" xsi:type="%[1]s">%[2]s</%[1]sFault></detail></soapenv:Fault></soapenv:Body></soapenv:Envelope>`,
		kind, detail, message)
}
