package vcenter

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"

	"github.com/vmware/govmomi/cns"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vslm"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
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
	"TaskHistoryCollector", "EventHistoryCollector", "VslmTask",
}

var readPrefixes = []string{
	"Retrieve", "Query", "Find", "Fetch", "Read", "List", "Has", "Check", "Search", "Current", "Get", "Acquire",
	"CreateCollector", "Login", "Logout", "SessionIsActive", "CloneSession", "CnsQuery", "VslmList", "VslmRetrieve",
}

// otherServices are the paths that a real vCenter also serves.
var otherServices = []string{"/api", "/rest", "/folder", "/pbm", "/sts", "/lookupservice", "/sso-adminserver", "/eam", "/mob"}

func isWrite(m *simulator.Method) bool {
	return !slices.Contains(viewTypes, m.This.Type) &&
		!slices.ContainsFunc(readPrefixes, func(prefix string) bool { return strings.HasPrefix(m.Name, prefix) })
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !p.Running(), r.URL.Path == cns.Path && p.cnsStopped.Load():
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
	case r.URL.Path == vim25.Path+"/vimServiceVersions.xml":
		p.model.Service.ServiceVersions(w, r)
	case r.URL.Path == vim25.Path+"/vsanServiceVersions.xml":
		p.model.Service.ServiceVersionsVsan(w, r)
	case r.URL.Path == vim25.Path || r.URL.Path == cns.Path || r.URL.Path == vslm.Path:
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
	method, err := simulator.UnmarshalBody(func(name string) (reflect.Type, bool) {
		if kind, ok := types.TypeFunc()(vslm.Namespace + ":" + name); ok && r.URL.Path == vslm.Path {
			return kind, true
		}
		return types.TypeFunc()(name)
	}, body)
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
	case session == "":
		r.Header.Del("Cookie")
		p.read(w, r, method, "")
	default:
		p.authorize(w, r, method, session)
	}
}

func (p *proxy) authorize(w http.ResponseWriter, r *http.Request, method *simulator.Method, session string) {
	user := p.userOf(session)
	denied := p.check(user, method)
	switch {
	case denied == nil && isWrite(method):
		p.write(w, r, method, user)
	case denied == nil:
		if method.Name == "Logout" {
			p.forgetSessions(session)
		}
		p.read(w, r, method, user)
	default:
		if p.operator && isWrite(method) {
			rec := p.describeCall(method)
			rec.Denied = true
			p.record(rec)
		}
		// CNS gives the fault no message, so its clients print the fault's name.
		message := noPermission
		if r.URL.Path == cns.Path {
			message = ""
		}
		detail := fmt.Sprintf(`<object type="%s">%s</object><privilegeId>%s</privilegeId>`,
			html.EscapeString(denied.on.Type), html.EscapeString(denied.on.Value), denied.privilege)
		fault(w, "NoPermission", detail, message)
	}
}

func (p *proxy) read(w http.ResponseWriter, r *http.Request, method *simulator.Method, user string) {
	if p.operator && p.asksForMissingAddress(method) {
		p.record.Limit(record.RefusedLook, "the guest address of a VM that is not one of the cluster's own nodes is not modelled")
	}
	var answer *httptest.ResponseRecorder
	if method.Name == "VslmListVStorageObjectForSpec" || method.Name == "VslmRetrieveVStorageObject" {
		// vcsim reads the catalog of disks for these without its lock.
		p.context().WithLock(p.model.Map().VStorageObjectManager(), func() { answer = p.forward(r, method, user) })
	} else {
		answer = p.forward(r, method, user)
	}
	send(w, answer)
}

// forward lets vcsim answer. It notes a new session of the user before its owner can use it.
func (p *proxy) forward(r *http.Request, method *simulator.Method, user string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	p.model.Service.ServeSDK(answer, r)
	if p.operator {
		answer.Body = bytes.NewBufferString(p.datastorePaths.Replace(answer.Body.String()))
	}
	if p.operator && answer.Code != http.StatusOK && strings.Contains(answer.Body.String(), "MethodNotFound") {
		p.record.Limit(record.Refusal(!isWrite(method)), "vCenter's method "+method.Name+" is not modelled")
	}
	if cookie, err := http.ParseSetCookie(answer.Header().Get("Set-Cookie")); err == nil {
		p.mu.Lock()
		// A cloned session has no login of its own, and only the operator, who is the administrator, makes one.
		p.sessions[cookie.Value] = cmp.Or(user, fixture.Administrator)
		p.mu.Unlock()
	}
	return answer
}

func send(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // The caller may have left.
}

func (p *proxy) write(w http.ResponseWriter, r *http.Request, method *simulator.Method, user string) {
	rec, disks := p.describeCall(method), p.volumes.readCall(method)
	// CNS checks its own calls, and takes its slot inside its own task.
	if r.URL.Path == cns.Path {
		disks = diskCall{}
	} else if strings.HasSuffix(method.Name, "_Task") {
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
	if refused := p.volumes.refusal(disks); refused != nil {
		fault(w, reflect.TypeOf(refused.Fault).Elem().Name(), "", refused.LocalizedMessage)
		return
	}
	if vm, isVM := p.describe(method.This); isVM && !vm.PoweredOn && (method.Name == "Destroy_Task" || method.Name == "UnregisterVM") {
		p.volumes.release(method.This)
	}
	roles := p.roles()
	answer := p.forward(r, method, user)
	// The caller hears the answer only once the record is on file.
	defer send(w, answer)
	if answer.Code != http.StatusOK {
		return
	}
	p.volumes.follow(disks)
	p.tasks.sign(answer.Body.Bytes(), user, rec.Name)
	p.postChange(user, method, roles)
	if ended, ok := method.Body.(*types.TerminateSession); ok {
		p.forgetSessions(ended.SessionId...)
	}
	if method.This.Type == "VirtualMachine" {
		if strings.HasSuffix(method.Name, "_Task") {
			p.post(user, method.This, &types.TaskEvent{}, "Task: %s on %s", strings.TrimSuffix(method.Name, "_Task"), rec.Name)
		}
		p.tellWatcher()
	}
	if p.operator {
		p.log.Printf("operator: %s", rec.Summary)
		p.record(rec)
	}
}

func (v *VCenter) describeCall(method *simulator.Method) record.Record {
	subject, disks := method.This, v.volumes.readCall(method)
	also := slices.Compact(slices.Concat(filesOf(method), disks.attach, disks.detach, disks.destroy))
	if disks.vm.Value != "" {
		subject = disks.vm
	} else if len(disks.destroy) > 0 {
		subject.Value = disks.destroy[0]
	}
	switch body := method.Body.(type) {
	case *types.SetEntityPermissions:
		subject = body.Entity
	case *types.RemoveEntityPermission:
		subject = body.Entity
	}
	rec := record.Record{
		System:   record.VCenter,
		Verb:     method.Name,
		Resource: subject.Type,
		Name:     cmp.Or(v.newName(method), v.nameOf(subject)),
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

// newName is the VM, the role or the option that a call creates or sets. Such a call is addressed to a folder or a manager.
func (v *VCenter) newName(method *simulator.Method) string {
	switch body := method.Body.(type) {
	case *types.AddAuthorizationRole:
		return body.Name
	case *types.UpdateAuthorizationRole:
		return body.NewName
	case *types.RemoveAuthorizationRole:
		if role := object.AuthorizationRoleList(v.roles()).ById(body.RoleId); role != nil {
			return role.Name
		}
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
	notFound     = "The object or item referred to could not be found."
	noPermission = "Permission to perform this operation was denied."
)

// fault escapes nothing.
func fault(w http.ResponseWriter, kind, detail, message string) {
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	w.WriteHeader(http.StatusInternalServerError)
	fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?>
<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<soapenv:Body><soapenv:Fault><faultcode>ServerFaultCode</faultcode><faultstring>%[3]s</faultstring>
<detail><%[1]sFault xmlns="urn:vim25" xsi:type="%[1]s">%[2]s</%[1]sFault></detail></soapenv:Fault></soapenv:Body></soapenv:Envelope>`,
		kind, detail, message)
}
