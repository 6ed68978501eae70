package vcenter

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/vmware/govmomi/cns"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// proxy stands in front of vcsim, whose own hooks cannot give a fault its message or see a call's outcome.
type proxy struct {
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

// otherServices are the paths that a real vCenter also serves.
var otherServices = []string{"/api", "/rest", "/folder", "/pbm", "/vslm", "/sts", "/lookupservice", "/sso-adminserver", "/eam", "/mob"}

func isWrite(m *simulator.Method) bool {
	return !slices.Contains(viewTypes, m.This.Type) &&
		!slices.ContainsFunc(readPrefixes, func(prefix string) bool { return strings.HasPrefix(m.Name, prefix) })
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !p.Running():
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	case r.URL.Path == vim25.Path+"/vimServiceVersions.xml":
		p.model.Service.ServiceVersions(w, r)
	case r.URL.Path == vim25.Path+"/vsanServiceVersions.xml":
		p.model.Service.ServiceVersionsVsan(w, r)
	case r.URL.Path == vim25.Path || r.URL.Path == cns.Path:
		p.call(w, r)
	default:
		if p.operator && slices.ContainsFunc(otherServices, func(prefix string) bool { return strings.HasPrefix(r.URL.Path, prefix) }) {
			p.record.Limit(record.Refusal(r.Method == http.MethodGet), "vCenter's service at "+r.URL.Path+" is not modelled")
		}
		http.NotFound(w, r)
	}
}

func (p *proxy) call(w http.ResponseWriter, r *http.Request) {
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
	session, refused := p.sessionOf(r), reachesMachine(method)
	switch {
	case strings.HasPrefix(method.Name, "Login"):
		p.login(w, r, method)
	case refused != "":
		p.record.Limit(record.Refusal(!isWrite(method)), refused+" is not modelled in vCenter")
		fault(w, "NotSupported", "", "The operation is not supported on the object.")
	case session == "" && isWrite(method):
		fault(w, "NotAuthenticated", "", "The session is not authenticated.")
	case isWrite(method):
		p.write(w, r, method)
	case validatesWithoutPrivilege(method):
		fault(w, "NoPermission", "", noPermission)
	default:
		if session == "" {
			r.Header.Del("Cookie")
		}
		if method.Name == "Logout" {
			p.forgetSessions(session)
		}
		p.forward(w, r, method)
	}
}

// forward lets vcsim answer, and reports whether the call succeeded. It notes a new session before its owner can use it.
func (p *proxy) forward(w http.ResponseWriter, r *http.Request, method *simulator.Method) bool {
	answer := httptest.NewRecorder()
	p.model.Service.ServeSDK(answer, r)
	succeeded := answer.Code == http.StatusOK
	if p.operator && !succeeded && strings.Contains(answer.Body.String(), "MethodNotFound") {
		p.record.Limit(record.Refusal(!isWrite(method)), "vCenter's method "+method.Name+" is not modelled")
	}
	if cookie, err := http.ParseSetCookie(answer.Header().Get("Set-Cookie")); err == nil {
		p.mu.Lock()
		p.sessions[cookie.Value] = true
		p.mu.Unlock()
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // The caller may have left.
	return succeeded
}

func (p *proxy) write(w http.ResponseWriter, r *http.Request, method *simulator.Method) {
	rec := p.describeCall(method)
	if p.operator && !p.permitted(method.This) {
		rec.Denied = true
		p.record(rec)
		fault(w, "NoPermission", "", noPermission)
		return
	}
	// CNS takes its slot inside its own task, and unregistering needs none.
	if r.URL.Path == vim25.Path && strings.HasSuffix(method.Name, "_Task") {
		slot, ok := p.queue.take()
		if !ok {
			p.tasks.fail(method.Name, method.This, overloadedFault())
			fault(w, "SystemError", "<reason>"+overloaded+"</reason>", overloadedMessage)
			return
		}
		vm, isVM := p.describe(method.This)
		if isVM && !vm.Accessible {
			slot.abandon()
			p.tasks.stall(method.Name, method.This)
			fault(w, "InvalidState", "", invalidState)
			return
		}
		defer slot.release()
	}
	if method.Name == "DetachDisk_Task" && p.hasSnapshot(method.This) {
		fault(w, "InvalidDeviceSpec", "", lockedBySnapshot)
		return
	}
	// The record is on file before the caller hears the answer, which stays in the server's buffer.
	if !p.forward(w, r, method) {
		return
	}
	if ended, ok := method.Body.(*types.TerminateSession); ok {
		p.forgetSessions(ended.SessionId...)
	}
	p.trackGrants(method)
	p.volumes.trackDisks(method)
	if p.operator {
		p.log.Printf("operator: %s", rec.Summary)
		p.record(rec)
	}
}

func (v *VCenter) describeCall(method *simulator.Method) record.Record {
	subject, also := method.This, filesOf(method)
	switch body := method.Body.(type) {
	case *types.SetEntityPermissions:
		subject = body.Entity
	case *types.RemoveEntityPermission:
		subject = body.Entity
	case *cnstypes.CnsDeleteVolume:
		for _, id := range body.VolumeIds {
			subject = types.ManagedObjectReference{Type: method.This.Type, Value: id.Id}
			also = append(also, id.Id)
		}
	case *types.DeleteVStorageObject_Task:
		subject = types.ManagedObjectReference{Type: method.This.Type, Value: body.Id.Id}
	case *types.DetachDisk_Task:
		also = []string{body.DiskId.Id}
	case *types.AttachDisk_Task:
		also = []string{body.DiskId.Id}
	case *cnstypes.CnsAttachVolume:
		for _, spec := range body.AttachSpecs {
			subject, also = spec.Vm, append(also, spec.VolumeId.Id)
		}
	case *cnstypes.CnsDetachVolume:
		for _, spec := range body.DetachSpecs {
			subject, also = spec.Vm, append(also, spec.VolumeId.Id)
		}
	}
	rec := record.Record{
		System:   record.VCenter,
		Verb:     method.Name,
		Resource: subject.Type,
		Name:     cmp.Or(newName(method), v.nameOf(subject)),
		Also:     also,
	}
	if files := filesOf(method); len(files) > 0 {
		rec.Name = files[0]
	}
	if method.This.Type == "AuthorizationManager" {
		rec.Resource = "Permission"
	}
	rec.Summary = rec.Verb + " " + rec.Name
	return rec
}

// newName is the VM or the option that a call creates or sets. Such a call is addressed to a folder or a manager.
func newName(method *simulator.Method) string {
	switch body := method.Body.(type) {
	case *types.CreateVM_Task:
		return body.Config.Name
	case *types.CloneVM_Task:
		return body.Name
	case *types.RegisterVM_Task:
		return body.Name
	case *types.UpdateOptions:
		if len(body.ChangedValue) > 0 {
			return body.ChangedValue[0].GetOptionValue().Key
		}
	}
	return ""
}

func (v *VCenter) nameOf(ref types.ManagedObjectReference) string {
	name := ref.Value
	switch object := v.model.Map().Get(ref).(type) {
	case mo.Entity:
		v.context().WithLock(object, func() { name = object.Entity().Name })
	case *simulator.VirtualMachineSnapshot:
		name = v.nameOf(object.Vm)
	}
	return name
}

const (
	invalidState = "The operation is not allowed in the current state."
	noPermission = "Permission to perform this operation was denied."
)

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
