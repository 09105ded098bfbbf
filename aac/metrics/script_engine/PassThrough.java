import java.io.Reader;
import java.util.Collections;
import java.util.List;
import javax.script.AbstractScriptEngine;
import javax.script.Bindings;
import javax.script.ScriptContext;
import javax.script.ScriptEngine;
import javax.script.ScriptEngineFactory;
import javax.script.SimpleBindings;

/**
 * Stands in for the JavaScript engine with which SPICE indents its results: they stay as they are.
 *
 * <p>Users may have no compiler, so the class is shipped: javac --release 8 PassThrough.java
 */
public class PassThrough extends AbstractScriptEngine implements ScriptEngineFactory {
    public Object eval(String script, ScriptContext context) {
        put("result", get("jsonString"));
        return null;
    }

    public Object eval(Reader script, ScriptContext context) { return eval("", context); }
    public Bindings createBindings() { return new SimpleBindings(); }
    public ScriptEngineFactory getFactory() { return this; }
    public ScriptEngine getScriptEngine() { return new PassThrough(); }
    public List<String> getNames() { return Collections.singletonList("JavaScript"); }
    public List<String> getExtensions() { return Collections.emptyList(); }
    public List<String> getMimeTypes() { return Collections.emptyList(); }
    public String getEngineName() { return "PassThrough"; }
    public String getEngineVersion() { return "1"; }
    public String getLanguageName() { return "JavaScript"; }
    public String getLanguageVersion() { return "1"; }
    public Object getParameter(String key) { return null; }
    public String getMethodCallSyntax(String object, String method, String... rest) { return ""; }
    public String getOutputStatement(String text) { return ""; }
    public String getProgram(String... statements) { return ""; }
}
