import static net.bytebuddy.matcher.ElementMatchers.named;
import static net.bytebuddy.matcher.ElementMatchers.takesArguments;

import java.lang.invoke.MethodHandles;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Arrays;
import net.bytebuddy.ByteBuddy;
import net.bytebuddy.description.method.MethodDescription;
import net.bytebuddy.dynamic.ClassFileLocator;
import net.bytebuddy.implementation.Implementation;
import net.bytebuddy.implementation.MethodCall;
import net.bytebuddy.matcher.ElementMatcher;
import net.bytebuddy.pool.TypePool;

/**
 * Runs a main class after changing two habits of Beam for which it has no option. Arguments: CLASS [its
 * arguments]. Neither change touches how a job computes.
 */
public class BeamLauncher {
  private static final String NETTY = "org.apache.beam.vendor.grpc.v1p69p0.io.grpc.netty.";
  private static final String RESOURCES = "org.apache.beam.sdk.util.construction.resources.";

  public static void main(String[] args) throws Exception {
    listenOnLoopbackOnly();
    uploadNoJars();
    Object arguments = Arrays.copyOfRange(args, 1, args.length);
    Class.forName(args[0]).getMethod("main", String[].class).invoke(null, arguments);
  }

  /** Whatever host it is given, Beam opens its services on every interface, and they run anyone's code. */
  private static void listenOnLoopbackOnly() throws Exception {
    var address =
        MethodCall.construct(InetSocketAddress.class.getConstructor(String.class, int.class))
            .with("127.0.0.1")
            .withArgument(0);
    redefine(
        NETTY + "NettyServerBuilder",
        Class.forName(NETTY + "NegotiationType"),
        named("forPort").and(takesArguments(1)),
        MethodCall.invoke(named("forAddress").and(takesArguments(1))).withMethodCall(address));
  }

  /** Beam sends its whole class path with each job, 200 MB that this cluster already has. */
  private static void uploadNoJars() throws Exception {
    redefine(
        RESOURCES + "PipelineResources",
        Class.forName(RESOURCES + "PipelineResourcesDetector"),
        named("detectClassPathResourcesToStage"),
        MethodCall.construct(ArrayList.class.getConstructor()));
  }

  /** Gives a method a new body. Its class must not be loaded yet; `neighbour` is any other in its package. */
  private static void redefine(
      String className, Class<?> neighbour, ElementMatcher<MethodDescription> method, Implementation body)
      throws Exception {
    var original = TypePool.Default.ofSystemLoader().describe(className).resolve();
    var changed = new ByteBuddy().redefine(original, ClassFileLocator.ForClassLoader.ofSystemLoader());
    byte[] bytes = changed.method(method).intercept(body).make().getBytes();
    MethodHandles.privateLookupIn(neighbour, MethodHandles.lookup()).defineClass(bytes);
  }
}
